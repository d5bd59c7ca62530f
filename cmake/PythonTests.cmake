# kiln_python_test(NAME [LOADS_KILN]): the test_*.py files of the current folder, as the test NAME.
# LOADS_KILN says that they load libkiln.so into programs that this build has not made.

# tools/test makes the first of these.
find_program(python_for_tests python3 HINTS ${PROJECT_BINARY_DIR}/deps/python/bin NO_CACHE)
execute_process(COMMAND ${python_for_tests} -c "import ml_dtypes, nanobind, numpy, pytest, safetensors"
                RESULT_VARIABLE python_lacks_packages OUTPUT_QUIET ERROR_QUIET)

function(kiln_python_test name)
  if(python_lacks_packages)
    add_test(NAME ${name}
             COMMAND ${CMAKE_COMMAND} -E echo "skipped: python3 lacks tools/requirements.txt")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${python_for_tests} -B -m pytest ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment KILN_TEST_BUILD=${PROJECT_BINARY_DIR} KILN_TEST_CXX=${CMAKE_CXX_COMPILER}
                  KILN_TEST_SANITIZE=${KILN_SANITIZE})
  if(address_sanitizer_library AND LOADS_KILN IN_LIST ARGN)
    # The sanitizer must find the C++ library as it starts. Python does not free all at its exit.
    list(APPEND environment LD_PRELOAD=${address_sanitizer_library}:libstdc++.so.6
                            LSAN_OPTIONS=detect_leaks=0)
  endif()
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endfunction()
