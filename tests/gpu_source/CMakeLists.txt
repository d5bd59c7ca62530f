kiln_test(gpu_source kiln_jit)
