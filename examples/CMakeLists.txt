add_executable(example_softmax softmax.cpp)
target_link_libraries(example_softmax PRIVATE kiln::kiln)
add_test(NAME example_softmax COMMAND example_softmax)
set_tests_properties(example_softmax PROPERTIES
  ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
  PASS_REGULAR_EXPRESSION "0.1 0.2 0.3 0.4\n0.25 0.25 0.25 0.25\n")
