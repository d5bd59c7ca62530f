if(NOT KILN_CPU)
  return()
endif()

kiln_python_test(python LOADS_KILN)
set_tests_properties(python PROPERTIES
  ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python)
