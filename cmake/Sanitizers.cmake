# KILN_SANITIZE and KILN_FUZZER. Sets address_sanitizer_library if a program that was built without
# AddressSanitizer, such as Python, must preload it to load Kiln.
if(NOT KILN_SANITIZE)
  if(KILN_FUZZER)
    message(FATAL_ERROR "KILN_FUZZER needs sanitizers, as in -DKILN_SANITIZE=address,undefined.")
  endif()
  return()
endif()

add_compile_options(-fsanitize=${KILN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                    -g1 $<$<CONFIG:Release>:-O1>)
add_link_options(-fsanitize=${KILN_SANITIZE})
# An index past a vector's size may still be within its capacity, where no sanitizer sees it.
add_compile_definitions(_GLIBCXX_ASSERTIONS)

set(address_runtime libasan.so)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # This check reads the bytes before a function, and generated kernels may have none.
  add_compile_options(-fno-sanitize=function)
  # As with GCC, one shared runtime serves programs and the libraries that they load.
  set(address_runtime libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so)
  add_link_options(-shared-libsan)
endif()
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${address_runtime}
                OUTPUT_VARIABLE address_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET address_runtime PARENT_PATH runtime_folder)
add_link_options(LINKER:-rpath,${runtime_folder})
if(KILN_SANITIZE MATCHES address)
  set(address_sanitizer_library ${address_runtime})
endif()

if(KILN_FUZZER)
  add_compile_options(-fsanitize=fuzzer-no-link
                      -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/unwatched.txt)
endif()
