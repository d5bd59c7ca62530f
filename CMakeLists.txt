cmake_minimum_required(VERSION 3.25)
project(kiln VERSION 0.1.0 DESCRIPTION "A JIT kernel compiler and runtime" LANGUAGES C CXX)

option(KILN_CPU "Build the CPU back end, which needs LLVM 19" ON)
option(KILN_COMMAND "Build the kiln command" ${PROJECT_IS_TOP_LEVEL})
option(KILN_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(KILN_THREAD_SANITIZER "Build with ThreadSanitizer" OFF)
option(KILN_WERROR "Treat compiler warnings as errors" OFF)
set(KILN_LIBRARY "$ENV{KILN_LIBRARY}" CACHE FILEPATH
    "For pip: a libkiln.so of this same source, to take in place of building one")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

string(COMPARE EQUAL "${CMAKE_BUILD_TYPE}" Release is_release)
option(KILN_UNITY "Compile each folder as one unit, which makes a full build faster" ${is_release})

include(cmake/Settings.cmake)
include(cmake/Components.cmake)

if(SKBUILD AND KILN_LIBRARY)
  include(cmake/ReadyLibrary.cmake)
  add_subdirectory(python)
  return()
endif()

foreach(folder base ir ops codegen cache runtime jit)
  add_subdirectory(${folder})
endforeach()
if(KILN_COMMAND OR KILN_TESTS)
  add_subdirectory(tools)
endif()

# What users link: every component, with only include/kiln/ exported.
add_library(kiln SHARED)
add_library(kiln::kiln ALIAS kiln)
foreach(component base ir ops codegen cache runtime jit)
  target_sources(kiln PRIVATE $<TARGET_OBJECTS:kiln_${component}_objects>)
endforeach()
target_link_libraries(kiln PRIVATE kiln_jit)
target_include_directories(kiln PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# A project in C alone has no C++ compiler of which to ask this.
target_compile_features(kiln INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
set_target_properties(kiln PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})
kiln_export_only_own_symbols(kiln)
# Its threads and devices last as long as the process, so dlclose must leave it loaded.
target_link_options(kiln PRIVATE LINKER:--gc-sections LINKER:-z,nodelete)

if(SKBUILD)
  add_subdirectory(python)
  return()
endif()

include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()

if(KILN_TESTS)
  # What follows spends its time in the library or in kernels, so it need only compile quickly.
  add_compile_options($<$<CONFIG:Release>:-O1>)
  enable_testing()
  include(cmake/PythonTests.cmake)
  if(NOT python_lacks_packages)
    set(Python_EXECUTABLE ${python_for_tests})
    add_subdirectory(python)
  endif()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
