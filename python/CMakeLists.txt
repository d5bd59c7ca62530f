# kiln._core, the Python package's extension. It uses only what the library exports.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own source is compiled here too, and its warnings are not ours.
add_compile_options($<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:NAME>,kiln_python>>:-w>)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} extension/*.cpp)
nanobind_add_module(kiln_python NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
target_include_directories(kiln_python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(kiln_python PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_python PRIVATE kiln::kiln)
kiln_unite_folders(kiln_python)
set_target_properties(kiln_python PROPERTIES
  OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/kiln
  INSTALL_RPATH $ORIGIN/lib)

if(SKBUILD)
  # A wheel holds no symbolic link, so the library goes in under the name that the loader asks for.
  install(TARGETS kiln_python LIBRARY DESTINATION kiln)
  install(PROGRAMS $<TARGET_FILE:kiln::kiln> RENAME libkiln.so.${PROJECT_VERSION_MAJOR}
          DESTINATION kiln/lib)
  set(folder $<TARGET_FILE_DIR:kiln::kiln>)
  install(PROGRAMS ${folder}/libkiln_http.so $<$<BOOL:${KILN_CPU}>:${folder}/libkiln_llvm.so>
          DESTINATION kiln/lib OPTIONAL)
else()
  # With these, PYTHONPATH=build/python is a working package.
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} kiln/*.py* kiln/py.typed)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/kiln)
  foreach(file ${files})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
  endforeach()
endif()
