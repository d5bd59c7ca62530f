if(NOT KILN_CPU)
  return()
endif()

# It sees only the public header and the shared library.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_c_api ${sources})
target_link_libraries(test_c_api PRIVATE kiln::kiln pthread)
target_compile_options(test_c_api PRIVATE -Wpedantic)
set_target_properties(test_c_api PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)

set(bundle ${CMAKE_CURRENT_BINARY_DIR}/shift.kpack)
add_test(NAME c_api_bundle COMMAND kiln_command compile ${CMAKE_CURRENT_SOURCE_DIR}/shift.kiln
                                   ${CMAKE_CURRENT_SOURCE_DIR}/twice.cu
                                   --target cpu --dim N=1..8 -o ${bundle})
add_test(NAME c_api COMMAND test_c_api emu:sm_80 ${bundle})
set_tests_properties(c_api_bundle PROPERTIES FIXTURES_SETUP c_api_bundle)
set_tests_properties(c_api PROPERTIES FIXTURES_REQUIRED c_api_bundle)

add_test(NAME c_api_cuda COMMAND test_c_api cuda:0)
set_tests_properties(c_api_cuda PROPERTIES SKIP_RETURN_CODE 77)
set_tests_properties(c_api c_api_bundle c_api_cuda PROPERTIES
  ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
