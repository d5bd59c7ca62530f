if(NOT KILN_CPU)
  return()
endif()

kiln_test(jit kiln_test_support)
set_tests_properties(jit PROPERTIES ENVIRONMENT KILN_DEVICE=cpu)
add_test(NAME jit_cuda COMMAND test_jit "--test-suite-exclude=no device")
set_tests_properties(jit_cuda PROPERTIES ENVIRONMENT KILN_DEVICE=cuda:0 SKIP_RETURN_CODE 77)
