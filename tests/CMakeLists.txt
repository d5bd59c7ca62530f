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

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file ${folders})
  cmake_path(GET file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
