if(KILN_CPU)
  kiln_test(cpu kiln_test_support)
  set_tests_properties(cpu PROPERTIES ENVIRONMENT KILN_DEVICE=cpu)
endif()
