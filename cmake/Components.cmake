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

# kiln_component(NAME [USES target...] [EXCLUDE regex])
#
# Builds every .cpp under the current folder as kiln_NAME_objects. Tests and the command link the
# archive kiln_NAME, which shows them the internals; the shared library takes the objects.
function(kiln_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" EXCLUDE USES)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp *.hpp)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
  endif()
  add_library(kiln_${name}_objects OBJECT ${sources})
  kiln_unite_folders(kiln_${name}_objects)
  add_library(kiln_${name} STATIC $<TARGET_OBJECTS:kiln_${name}_objects>)
  foreach(target kiln_${name}_objects kiln_${name})
    set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX OPTIMIZE_DEPENDENCIES ON)
    target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(${target} PUBLIC ${arg_USES})
  endforeach()
endfunction()

# kiln_embed(COMPONENT FILE SYMBOL)
#
# Defines `const std::string_view kiln::embedded::SYMBOL`, the text of FILE.
function(kiln_embed component file symbol)
  set(input ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded/${symbol}.cpp)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/EmbedFile.cmake)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${output} -DSYMBOL=${symbol} -P ${script}
    DEPENDS ${input} ${script}
    VERBATIM)
  target_sources(kiln_${component}_objects PRIVATE ${output})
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
