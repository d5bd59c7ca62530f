find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json REQUIRED)
# The emulator's fibers. Linked statically and hidden, so it can't clash with a host's own Boost.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)

kiln_component(runtime
  USES kiln_base OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json Boost::context
  EXCLUDE ^cpu/llvm/)
target_link_options(kiln_runtime INTERFACE LINKER:--exclude-libs,libboost_context.a)

if(KILN_CPU)
  add_subdirectory(cpu/llvm)
  add_dependencies(kiln_runtime kiln_llvm)
endif()

# tests/planted links a faulty copy in place of this file, so it must be an object of its own.
set_source_files_properties(hsa/queue.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
