kiln_test(runtime kiln_runtime)

# Once more with a GPU's side of the code, where there is no GPU.
add_test(NAME runtime_over_cuda_double COMMAND test_runtime)
set_tests_properties(runtime_over_cuda_double PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_double>)
add_dependencies(test_runtime cuda_double)
