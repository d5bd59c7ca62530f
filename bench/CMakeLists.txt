file(GLOB sources CONFIGURE_DEPENDS overheads/*.cpp)
add_executable(kiln_overheads ${sources})
target_link_libraries(kiln_overheads PRIVATE kiln_jit)
