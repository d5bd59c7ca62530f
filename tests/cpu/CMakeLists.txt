if(KILN_CPU)
  kiln_test(cpu kiln_jit)
endif()
