kiln_test(custom kiln_test_support)
