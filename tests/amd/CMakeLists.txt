add_compile_definitions(KILN_HIP_KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/kernels.hip")

# With AMD's real libraries.
kiln_test(amd kiln_jit)
target_compile_definitions(test_amd
                           PRIVATE KILN_YARDSTICK_PROGRAMS="${PROJECT_SOURCE_DIR}/bench/programs")

add_subdirectory(double)

# over_double(NAME PROGRAM [argument...]): a test whose HSA runtime is the double.
function(over_double name program)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/double/run
                                $<TARGET_FILE:hsa_double> $<TARGET_FILE:${program}> ${ARGN})
endfunction()

kiln_test_program(hsa_violations violations kiln_jit hsa_double)
over_double(hsa_violations test_hsa_violations)

kiln_test_program(hip_device device kiln_jit kiln_test_allocations)
over_double(device_hip_double test_hip_device)
add_test(NAME device_hip_0 COMMAND test_hip_device)
set_tests_properties(device_hip_0 PROPERTIES SKIP_RETURN_CODE 77)

over_double(memory_hip_double test_runtime --test-suite=memory)

# hipRTC takes minutes over one case's huge kernels. emu:gfx90a runs the same source.
over_double(conformance_hip_double test_conformance "--test-suite-exclude=no device,large"
            "--test-case-exclude=every operation and cast on every dtype")
set_tests_properties(conformance_hip_double
                     PROPERTIES ENVIRONMENT "KILN_DEVICE=hip:0;KILN_FUZZ_COUNT=4")

# Outside CI, a test of the current folder that fails for want of hipRTC counts as skipped.
function(skip_without_hiprtc)
  if(NOT "$ENV{CI}" STREQUAL "true")
    get_directory_property(tests TESTS)
    set_tests_properties(${tests} PROPERTIES SKIP_REGULAR_EXPRESSION "hipRTC was not found")
  endif()
endfunction()
skip_without_hiprtc()
