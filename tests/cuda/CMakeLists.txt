kiln_test(cuda kiln_jit)

find_path(KILN_CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
  PATH_SUFFIXES include)
if(KILN_CUDA_HEADERS)
  target_include_directories(test_cuda SYSTEM PRIVATE ${KILN_CUDA_HEADERS})
endif()

# A stand-in for the driver, in a folder of its own so that only these tests find it.
add_library(cuda_double SHARED double/driver.cpp double/graphs.cpp double/memory.cpp
                               double/model.cpp)
target_include_directories(cuda_double PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(cuda_double PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/double)
add_dependencies(test_cuda cuda_double)

add_test(NAME cuda_over_double COMMAND test_cuda)
set_tests_properties(cuda_over_double PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:cuda_double>)
