add_executable(example_softmax softmax.cpp)
target_link_libraries(example_softmax PRIVATE kiln::kiln)
add_test(NAME example_softmax COMMAND example_softmax)
set_tests_properties(example_softmax PROPERTIES
  ENVIRONMENT KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
  PASS_REGULAR_EXPRESSION "0.1 0.2 0.3 0.4\n0.25 0.25 0.25 0.25\n")

# tests/examples runs these.
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET stb)

add_executable(example_gpt2 gpt2/main.cpp gpt2/tokenizer.cpp)
target_compile_definitions(example_gpt2 PRIVATE PCRE2_CODE_UNIT_WIDTH=8)
target_link_libraries(example_gpt2 PRIVATE kiln::kiln nlohmann_json::nlohmann_json PkgConfig::pcre2)

add_executable(example_resnet resnet/main.cpp)
target_link_libraries(example_resnet PRIVATE kiln::kiln PkgConfig::stb)

add_executable(example_formula formula.cpp)
target_link_libraries(example_formula PRIVATE kiln::kiln)
foreach(target sm_80 gfx90a)
  add_test(NAME example_formula_${target} COMMAND example_formula "1/2 + x*x --sin(pi * x)")
  set_tests_properties(example_formula_${target} PROPERTIES
    ENVIRONMENT "KILN_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache;KILN_DEVICE=emu:${target}"
    PASS_REGULAR_EXPRESSION " 0.5\n.* 1.75\n.* 1.5\n.* 1.75\n.* 4.5\n")
endforeach()
