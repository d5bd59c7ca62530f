find_package(doctest REQUIRED)

add_library(kiln_test_main STATIC support/main.cpp)
target_link_libraries(kiln_test_main PUBLIC doctest::doctest)
target_compile_definitions(kiln_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

# kiln_test(NAME target...): the .cpp files of the current folder, as the program and test test_NAME.
function(kiln_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE kiln_test_main ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

# What tests share: random arrays, temporary folders, and running programs against the interpreter.
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support EXCLUDE REGEX /main.cpp$)
add_library(kiln_test_support STATIC ${support})
target_link_libraries(kiln_test_support PUBLIC kiln_jit kiln_test_main)
target_compile_definitions(kiln_test_support
                           PRIVATE KILN_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file ${folders})
  cmake_path(GET file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
