# The double has the real library's name, in a folder of its own so that nothing finds it by chance.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
add_library(hsa_double SHARED ${sources})
kiln_unite_folders(hsa_double)
target_link_libraries(hsa_double PRIVATE kiln_jit)
target_link_options(hsa_double PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(hsa_double PROPERTIES
  OUTPUT_NAME hsa-runtime64
  SOVERSION 1
  CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
