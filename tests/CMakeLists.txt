find_package(doctest REQUIRED)

add_library(kiln_test_main STATIC support/main.cpp)
target_link_libraries(kiln_test_main PUBLIC doctest::doctest)
target_compile_definitions(kiln_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

# kiln_test_program(NAME FOLDER target...): the .cpp files of FOLDER, as the program test_NAME.
function(kiln_test_program name folder)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  add_executable(test_${name} ${sources})
  kiln_unite_folders(test_${name})
  target_link_libraries(test_${name} PRIVATE kiln_test_main ${ARGN})
endfunction()

# kiln_test(NAME target...): the current folder's program, run as the test NAME.
function(kiln_test name)
  kiln_test_program(${name} ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

# kiln_device_test(NAME DEVICE): likewise, run on DEVICE and, as NAME_cuda, on a GPU if there is one.
function(kiln_device_test name device)
  kiln_test(${name} kiln_test_support)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT KILN_DEVICE=${device})
  add_test(NAME ${name}_cuda COMMAND test_${name} "--test-suite-exclude=no device")
  set_tests_properties(${name}_cuda PROPERTIES ENVIRONMENT KILN_DEVICE=cuda:0 SKIP_RETURN_CODE 77)
endfunction()

# What tests share: random arrays, temporary folders, and running programs against the interpreter.
file(GLOB support CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} support/*.cpp)
list(FILTER support EXCLUDE REGEX /main.cpp$)
add_library(kiln_test_support STATIC ${support})
kiln_unite_folders(kiln_test_support)
target_link_libraries(kiln_test_support PUBLIC kiln_jit kiln_test_main)
target_compile_definitions(kiln_test_support
                           PRIVATE KILN_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# Apart from the rest, since it replaces operator new in each program that links it.
add_library(kiln_test_allocations OBJECT support/allocations/count.cpp)
target_include_directories(kiln_test_allocations PRIVATE ${PROJECT_SOURCE_DIR})

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file ${folders})
  cmake_path(GET file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
