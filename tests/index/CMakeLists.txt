kiln_test(index kiln_ir)
