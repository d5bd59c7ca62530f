if(NOT KILN_CPU)
  return()
endif()

kiln_test(bundle kiln_test_support)
set_tests_properties(bundle PROPERTIES ENVIRONMENT KILN_DEVICE=cpu)
add_test(NAME bundle_cuda COMMAND test_bundle "--test-suite-exclude=no device")
set_tests_properties(bundle_cuda PROPERTIES ENVIRONMENT KILN_DEVICE=cuda:0 SKIP_RETURN_CODE 77)
