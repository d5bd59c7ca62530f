kiln_test(ops kiln_test_support)
target_compile_definitions(test_ops PRIVATE KILN_SOURCE="${PROJECT_SOURCE_DIR}")
