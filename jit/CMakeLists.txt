kiln_component(jit
  USES kiln_ops kiln_codegen kiln_cache kiln_runtime
  SELDOM_RUN "^(custom_call|profile|remote|tuning|variants)/")

kiln_embed(jit emulator compilers/emulator_*.cuh ../runtime/emu/abi.hpp)
kiln_embed(jit hiprtc compilers/hiprtc_shim.cuh)
kiln_embed(jit custom custom/prelude/*.cuh)
kiln_embed(jit profile profile/report.html)

set_source_files_properties(c_api/version.cpp PROPERTIES
  COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

# NVTX is only a header. Without it, everything works but the ranges.
find_path(KILN_NVTX_HEADERS nvtx3/nvToolsExt.h HINTS ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda PATH_SUFFIXES include)
if(KILN_NVTX_HEADERS)
  set_source_files_properties(profile/nvtx.cpp PROPERTIES
    COMPILE_OPTIONS -idirafter${KILN_NVTX_HEADERS})
endif()
