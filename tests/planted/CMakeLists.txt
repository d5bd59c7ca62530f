# The conformance suite is worth only what it catches. Each test here plants a fault from outside
# the product, and passes if a case of the suite then fails in the expected way.

# plant_in_kernels(NAME DEVICE CASE SED_SCRIPT): the results must be wrong.
function(plant_in_kernels name device case script)
  add_test(NAME planted_${name} COMMAND test_conformance "--test-case=${case}" --abort-after=1)
  set(environment
      KILN_DEVICE=${device} KILN_CXX=${CMAKE_CURRENT_SOURCE_DIR}/spoiling_compiler
      REAL_CXX=${CMAKE_CXX_COMPILER} "PLANTED_FAULT=${script}")
  set_tests_properties(planted_${name} PROPERTIES ENVIRONMENT "${environment}"
                       PASS_REGULAR_EXPRESSION "ERROR: .*elements are wrong")
endfunction()

set(drop_barriers [[/__syncthreads/d]])
plant_in_kernels(dropped_barrier_in_reduction emu:sm_80 "reductions of rows*" ${drop_barriers})
plant_in_kernels(dropped_barrier_in_transpose emu:gfx1100 "transposes" ${drop_barriers})

# A butterfly that never crosses to the wave's other half, and a lane's number taken modulo 32.
plant_in_kernels(32_lanes_in_reduction emu:gfx90a "sums and argmax across*"
                 [[s/__shfl_xor\((\w+), 32\)/__shfl_xor(\1, 0)/]])
plant_in_kernels(32_lanes_in_scan emu:gfx90a "scans" [[s/__shfl\((\w+), /&31 \& /]])

# The suite again, linked with a copy of the HSA queue that writes a packet's header first.
set(queue ${PROJECT_SOURCE_DIR}/runtime/hsa/queue.cpp)
set(mutant ${CMAKE_CURRENT_BINARY_DIR}/header_first.cpp)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/header_first.cmake)
add_custom_command(
  OUTPUT ${mutant}
  COMMAND ${CMAKE_COMMAND} -DINPUT=${queue} -DOUTPUT=${mutant} -P ${script}
  DEPENDS ${queue} ${script}
  VERBATIM)
add_executable(test_header_first ${mutant} $<TARGET_OBJECTS:test_conformance>)
target_link_libraries(test_header_first PRIVATE kiln_test_support)
over_double(planted_header_first test_header_first "--test-case=sums and argmax across*")
set_tests_properties(planted_header_first PROPERTIES ENVIRONMENT KILN_DEVICE=hip:0
                     PASS_REGULAR_EXPRESSION "a header was valid before its packet was complete")
skip_without_hiprtc()
