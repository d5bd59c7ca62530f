if(NOT KILN_CPU)
  return()
endif()

kiln_device_test(jit cpu)
target_link_libraries(test_jit PRIVATE kiln_test_allocations)
