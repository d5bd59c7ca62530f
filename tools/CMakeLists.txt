find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The command spends its time in the library or in kernels, so it need only compile quickly.
add_compile_options($<$<CONFIG:Release>:-O1>)

# All of the command but its entry and its flags, as an archive, so that tests/fuzz can call it.
set(entry command/main.cpp command/command_line.cpp)
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} command/*.cpp service/*.cpp)
list(REMOVE_ITEM sources ${entry})
add_library(kiln_tools STATIC ${sources})
kiln_unite_folders(kiln_tools)
target_link_libraries(kiln_tools PUBLIC kiln_jit nlohmann_json::nlohmann_json)
# tests/fuzz links a stand-in in place of this file, so it must be an object of its own.
set_source_files_properties(service/worker_process.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(kiln_command ${entry})
set_target_properties(kiln_command PROPERTIES OUTPUT_NAME kiln)
target_link_libraries(kiln_command PRIVATE kiln_tools CLI11::CLI11)

# Optimising CLI11 would double the time that it takes to compile, for no gain.
set_source_files_properties(command/command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
