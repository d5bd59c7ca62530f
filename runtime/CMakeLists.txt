find_package(OpenMP REQUIRED COMPONENTS CXX)

kiln_component(runtime USES kiln_base OpenMP::OpenMP_CXX EXCLUDE ^cpu/llvm/)

if(KILN_CPU)
  add_subdirectory(cpu/llvm)
  add_dependencies(kiln_runtime kiln_llvm)
endif()
