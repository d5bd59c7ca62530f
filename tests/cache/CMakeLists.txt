kiln_test(cache kiln_jit)
