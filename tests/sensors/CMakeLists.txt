# Stand-ins for NVML and AMD SMI, each under the real library's name.
foreach(library nvidia-ml.1 amd_smi.26)
  cmake_path(GET library STEM name)
  string(REGEX MATCH [0-9]+$ version ${library})
  add_library(${name}_double SHARED monitors.cpp)
  set_target_properties(${name}_double PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

kiln_python_test(sensors)
