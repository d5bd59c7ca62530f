if(NOT KILN_CPU)
  return()
endif()

kiln_test(profile kiln_test_support)
set_tests_properties(profile PROPERTIES ENVIRONMENT KILN_DEVICE=cpu)
add_test(NAME profile_cuda COMMAND test_profile "--test-suite-exclude=no device")
set_tests_properties(profile_cuda PROPERTIES ENVIRONMENT KILN_DEVICE=cuda:0 SKIP_RETURN_CODE 77)

# It stands where Nsight Systems would, for tests/cli.
if(KILN_NVTX_HEADERS)
  add_library(nvtx_listener MODULE tool/nvtx_listener.cpp)
  target_compile_options(nvtx_listener PRIVATE -idirafter${KILN_NVTX_HEADERS})
endif()
