find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} command/*.cpp service/*.cpp)
add_executable(kiln_command ${sources})
kiln_unite_folders(kiln_command)
set_target_properties(kiln_command PROPERTIES OUTPUT_NAME kiln)
target_link_libraries(kiln_command PRIVATE kiln_jit CLI11::CLI11 nlohmann_json::nlohmann_json)

# Optimising CLI11 would double the time that it takes to compile, for no gain.
set_source_files_properties(command/command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")
