# One program, which tests whichever device KILN_DEVICE names.
kiln_test_program(conformance ${CMAKE_CURRENT_SOURCE_DIR} kiln_test_support)

# conformance_test(DEVICE RANDOM_PROGRAMS [SUITE_TO_LEAVE_OUT...])
function(conformance_test device random_programs)
  string(REPLACE ":" "_" name conformance_${device})
  string(JOIN "," left_out "no device" ${ARGN})
  add_test(NAME ${name} COMMAND test_conformance "--test-suite-exclude=${left_out}")
  set_tests_properties(
    ${name} PROPERTIES ENVIRONMENT "KILN_DEVICE=${device};KILN_FUZZ_COUNT=${random_programs}"
                       SKIP_RETURN_CODE 77)
endfunction()

add_test(NAME random_programs COMMAND test_conformance "--test-suite=no device")
set_tests_properties(random_programs PROPERTIES ENVIRONMENT KILN_FUZZ_COUNT=300)

if(KILN_CPU)
  conformance_test(cpu 100)
endif()
conformance_test(cuda:0 200)
conformance_test(hip:0 200)

# The emulator would take minutes over the large cases.
foreach(target sm_80 gfx90a gfx1100)
  conformance_test(emu:${target} 16 large)
endforeach()
