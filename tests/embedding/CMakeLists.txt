# Kiln inside a program that has many threads, runs for long, forks and exits.
kiln_test_program(embedding ${CMAKE_CURRENT_SOURCE_DIR} kiln_test_support)
if(KILN_CPU)
  add_test(NAME embedding COMMAND test_embedding)
  set_tests_properties(embedding PROPERTIES ENVIRONMENT KILN_DEVICE=cpu)
endif()
add_test(NAME embedding_cuda COMMAND test_embedding)
set_tests_properties(embedding_cuda PROPERTIES ENVIRONMENT KILN_DEVICE=cuda:0 SKIP_RETURN_CODE 77)
