# kiln::kiln as the libkiln.so that KILN_LIBRARY names, in place of building one.
file(REAL_PATH ${KILN_LIBRARY} library)
if(NOT EXISTS ${library} OR IS_DIRECTORY ${library})
  message(FATAL_ERROR "KILN_LIBRARY is '${KILN_LIBRARY}', which is not a libkiln.so.")
endif()

add_library(kiln::kiln SHARED IMPORTED)
set_target_properties(kiln::kiln PROPERTIES
  IMPORTED_LOCATION ${library}
  INTERFACE_INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/include)
