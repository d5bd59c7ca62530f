if(NOT KILN_CPU)
  return()
endif()

kiln_test(jit kiln_test_support)
set_tests_properties(jit PROPERTIES ENVIRONMENT KILN_DEVICE=cpu)
add_test(NAME jit_cuda COMMAND test_jit "--test-suite-exclude=no device")
set_tests_properties(jit_cuda PROPERTIES ENVIRONMENT KILN_DEVICE=cuda:0 SKIP_RETURN_CODE 77)

# It sees only the public header and the shared library.
add_executable(test_c_api c_api_test.c)
target_link_libraries(test_c_api PRIVATE kiln::kiln pthread)
target_compile_options(test_c_api PRIVATE -Wpedantic)
set_target_properties(test_c_api PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
add_test(NAME c_api COMMAND test_c_api)
set_tests_properties(c_api PROPERTIES ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
