kiln_test(io kiln_runtime)
