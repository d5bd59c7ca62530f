file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} overheads/*.cpp)
add_executable(kiln_overheads ${sources})
kiln_unite_folders(kiln_overheads)
target_link_libraries(kiln_overheads PRIVATE kiln_jit)
