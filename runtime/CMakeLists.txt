find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json REQUIRED)

kiln_component(runtime USES kiln_base OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json EXCLUDE ^cpu/llvm/)

if(KILN_CPU)
  add_subdirectory(cpu/llvm)
  add_dependencies(kiln_runtime kiln_llvm)
endif()
