if(NOT KILN_CPU)
  return()
endif()

add_executable(operation_table operation_table.cpp)
target_link_libraries(operation_table PRIVATE kiln_jit)

kiln_python_test(compatibility LOADS_KILN)
