# libkiln_llvm: LLVM, linked statically with its symbols hidden, so that it can share a process with
# the other copies that hipRTC and PyTorch bring. llvm-config is asked rather than LLVM's CMake
# package, which wants the development files of every library that any LLVM tool uses.
find_program(KILN_LLVM_CONFIG llvm-config-19)
if(NOT KILN_LLVM_CONFIG)
  message(FATAL_ERROR "The CPU back end needs LLVM 19. Install llvm-19-dev, set KILN_LLVM_CONFIG "
                      "to its llvm-config, or leave the back end out with -DKILN_CPU=OFF.")
endif()

function(ask_llvm_config variable)
  execute_process(COMMAND ${KILN_LLVM_CONFIG} --link-static ${ARGN} OUTPUT_VARIABLE answer
                  COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm_config(llvm_headers --includedir)
ask_llvm_config(llvm_archives --libfiles irreader passes orcjit nativecodegen x86codegen)
ask_llvm_config(llvm_folder --libdir)
find_package(ZLIB REQUIRED)
find_library(KILN_ZSTD zstd REQUIRED)

# A distribution's patched builds share a version number.
set(llvm_code_generator ${llvm_folder}/libLLVMCodeGen.a)
file(MD5 ${llvm_code_generator} llvm_build)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${llvm_code_generator})

add_library(kiln_llvm MODULE compile.cpp load.cpp)
target_include_directories(kiln_llvm PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(kiln_llvm SYSTEM PRIVATE ${llvm_headers})
target_compile_definitions(kiln_llvm PRIVATE KILN_LLVM_BUILD="${llvm_build}")
target_link_libraries(kiln_llvm PRIVATE ${llvm_archives} ZLIB::ZLIB ${KILN_ZSTD} ${CMAKE_DL_LIBS})
target_link_options(kiln_llvm PRIVATE
  LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--no-undefined LINKER:--strip-all
  LINKER:-z,nodelete)
kiln_export_only_own_symbols(kiln_llvm)

# LLVM's headers mark memory for AddressSanitizer, and its archives, built without it, would not
# take the marks off. Nor do they have the type information that UBSan reads.
if(KILN_SANITIZE)
  target_compile_options(kiln_llvm PRIVATE -fno-sanitize=address,undefined)
endif()
