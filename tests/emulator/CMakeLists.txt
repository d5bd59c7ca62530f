kiln_test(emulator kiln_jit)
