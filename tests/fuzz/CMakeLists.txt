file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
set(tests ${sources})
list(FILTER tests INCLUDE REGEX _test.cpp$)
list(REMOVE_ITEM sources ${tests} fuzzer.cpp)

add_library(kiln_fuzz_targets STATIC ${sources})
kiln_unite_folders(kiln_fuzz_targets)
target_link_libraries(kiln_fuzz_targets PUBLIC kiln_tools)
target_compile_definitions(kiln_fuzz_targets PRIVATE KILN_SOURCE_ROOT="${PROJECT_SOURCE_DIR}")

add_executable(test_fuzz ${tests})
kiln_unite_folders(test_fuzz)
target_link_libraries(test_fuzz PRIVATE kiln_fuzz_targets kiln_test_main)
add_test(NAME fuzz COMMAND test_fuzz)

# Every build compiles the fuzzer's entry points, though only Clang has a libFuzzer to link them to.
add_library(kiln_fuzz_entry OBJECT fuzzer.cpp)
target_link_libraries(kiln_fuzz_entry PUBLIC kiln_fuzz_targets)
if(KILN_FUZZER)
  add_executable(kiln_fuzz)
  # For libFuzzer, Clang would put the C++ library ahead of the sanitizer's, which must be first.
  target_link_options(kiln_fuzz PRIVATE -fsanitize=fuzzer -nostdlib++)
  target_link_libraries(kiln_fuzz PRIVATE kiln_fuzz_entry stdc++)
endif()
