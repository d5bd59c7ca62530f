kiln_test(ops kiln_test_support)
