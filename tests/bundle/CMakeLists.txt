if(NOT KILN_CPU)
  return()
endif()

kiln_device_test(bundle cpu)
