kiln_test(tuning kiln_test_support)
set_tests_properties(tuning PROPERTIES ENVIRONMENT KILN_DEVICE=emu:sm_80)
add_test(NAME tuning_cuda COMMAND test_tuning "--test-suite-exclude=no device")
set_tests_properties(tuning_cuda PROPERTIES ENVIRONMENT KILN_DEVICE=cuda:0 SKIP_RETURN_CODE 77)
