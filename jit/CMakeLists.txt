kiln_component(jit USES kiln_ops kiln_codegen kiln_cache kiln_runtime)

kiln_embed(jit ../runtime/emu/abi.hpp emulator_abi)
kiln_embed(jit compilers/emulator_shim.cuh emulator_shim)
kiln_embed(jit compilers/hiprtc_shim.cuh hiprtc_shim)
kiln_embed(jit compilers/emulator_maths_shim.cuh emulator_maths_shim)
kiln_embed(jit compilers/emulator_user_shim.cuh emulator_user_shim)

file(GLOB sections CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} custom/prelude/*.cuh)
foreach(file ${sections})
  cmake_path(GET file STEM name)
  kiln_embed(jit ${file} custom_${name})
endforeach()

set_source_files_properties(c_api/version.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

kiln_embed(jit profile/report.html profile_report)

# NVTX is only a header. Without it, everything works but the ranges.
find_path(KILN_NVTX_HEADERS nvtx3/nvToolsExt.h HINTS ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda PATH_SUFFIXES include)
if(KILN_NVTX_HEADERS)
  set_source_files_properties(profile/nvtx.cpp PROPERTIES
    COMPILE_OPTIONS -idirafter${KILN_NVTX_HEADERS})
endif()
