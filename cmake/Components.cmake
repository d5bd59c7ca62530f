# kiln_unite_folders(TARGET)
#
# With KILN_UNITY, the sources of each folder are one translation unit. So a file's private names
# must differ from its neighbours'.
function(kiln_unite_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${KILN_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${target}/${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# kiln_component(NAME [USES target...] [EXCLUDE regex] [SELDOM_RUN regex])
#
# Builds every .cpp under the current folder. Tests and the command link the archive kiln_NAME, which
# shows them the internals; the shared library takes the objects, which its property KILN_OBJECTS
# lists. Files that match SELDOM_RUN are optimised less, and so compile sooner.
function(kiln_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE;SELDOM_RUN" USES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp *.hpp)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
  endif()
  set(parts kiln_${name}_objects)
  if(arg_SELDOM_RUN)
    set(seldom_run ${sources})
    list(FILTER seldom_run INCLUDE REGEX ${arg_SELDOM_RUN})
    list(REMOVE_ITEM sources ${seldom_run})
    add_library(kiln_${name}_seldom_run OBJECT ${seldom_run})
    target_compile_options(kiln_${name}_seldom_run PRIVATE $<$<CONFIG:Release>:-O1>)
    list(APPEND parts kiln_${name}_seldom_run)
  endif()
  add_library(kiln_${name}_objects OBJECT ${sources})
  foreach(part ${parts})
    kiln_unite_folders(${part})
    list(APPEND component_objects $<TARGET_OBJECTS:${part}>)
  endforeach()
  add_library(kiln_${name} STATIC ${component_objects})
  set_target_properties(kiln_${name} PROPERTIES KILN_OBJECTS "${component_objects}")
  foreach(target ${parts} kiln_${name})
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX OPTIMIZE_DEPENDENCIES ON)
    target_include_directories(${target} PUBLIC
      ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/generated)
    target_link_libraries(${target} PUBLIC ${arg_USES})
  endforeach()
endfunction()

# kiln_embed(COMPONENT GROUP PATTERN...)
#
# Makes the text of each file that matches a constant, which the header "embedded/GROUP.hpp"
# declares: in the group matmul, tile.cuh or matmul_tile.cuh is `kiln::embedded::matmul_tile`.
function(kiln_embed component group)
  file(GLOB inputs CONFIGURE_DEPENDS ${ARGN})
  set(symbols "")
  set(declarations "")
  foreach(input ${inputs})
    cmake_path(GET input STEM name)
    string(REGEX REPLACE "^${group}_" "" name ${name})
    list(APPEND symbols ${group}_${name})
    string(APPEND declarations "extern const std::string_view ${group}_${name};\n")
  endforeach()
  set(stem ${PROJECT_BINARY_DIR}/generated/embedded/${group})
  file(CONFIGURE OUTPUT ${stem}.hpp CONTENT
       "#pragma once\n#include <string_view>\nnamespace kiln::embedded {\n${declarations}}\n")
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/EmbedFiles.cmake)
  add_custom_command(
    OUTPUT ${stem}.cpp
    COMMAND ${CMAKE_COMMAND} "-DINPUTS=${inputs}" "-DSYMBOLS=${symbols}" -DGROUP=${group}
            -DOUTPUT=${stem}.cpp -P ${script}
    DEPENDS ${inputs} ${script}
    VERBATIM)
  target_sources(kiln_${component}_objects PRIVATE ${stem}.cpp)
endfunction()

# kiln_export_only_own_symbols(TARGET)
#
# Hidden visibility leaves out what other libraries' headers mark as visible, such as the standard
# library's templates. This hides those too.
function(kiln_export_only_own_symbols target)
  set(script ${PROJECT_BINARY_DIR}/exports.map)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map.in ${script} @ONLY)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
