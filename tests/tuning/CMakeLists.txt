kiln_device_test(tuning emu:sm_80)
