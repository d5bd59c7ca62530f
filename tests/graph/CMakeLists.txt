kiln_test(graph kiln_ir)
