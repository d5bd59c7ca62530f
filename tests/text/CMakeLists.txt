kiln_test(text kiln_test_support)
