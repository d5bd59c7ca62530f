find_package(OpenMP REQUIRED COMPONENTS CXX)

kiln_component(runtime USES kiln_base OpenMP::OpenMP_CXX)
