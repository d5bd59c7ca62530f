if(NOT KILN_CPU)
  return()
endif()

kiln_device_test(profile cpu)

# It stands where Nsight Systems would, for tests/cli.
if(KILN_NVTX_HEADERS)
  add_library(nvtx_listener MODULE tool/nvtx_listener.cpp)
  target_compile_options(nvtx_listener PRIVATE -idirafter${KILN_NVTX_HEADERS})
endif()
