file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} overheads/*.cpp)
add_executable(kiln_overheads ${sources})
kiln_unite_folders(kiln_overheads)
target_link_libraries(kiln_overheads PRIVATE kiln_jit)

add_executable(kiln_models model_runner/main.cpp model_runner/weights.cpp)
kiln_unite_folders(kiln_models)
target_include_directories(kiln_models PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(kiln_models PRIVATE kiln::kiln)

add_library(kiln_hash_map_objects OBJECT containers/main.cpp)
kiln_embed(hash_map hash_map containers/kernels.cu)
target_link_libraries(kiln_hash_map_objects PUBLIC kiln_jit)
add_executable(kiln_hash_map)
target_link_libraries(kiln_hash_map PRIVATE kiln_hash_map_objects)

add_executable(kiln_check_costs check_costs.cpp)
target_link_libraries(kiln_check_costs PRIVATE kiln_jit)
