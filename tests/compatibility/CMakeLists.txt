if(NOT KILN_CPU)
  return()
endif()

kiln_python_test(compatibility)
