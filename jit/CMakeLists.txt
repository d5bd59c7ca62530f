kiln_component(jit USES kiln_ops kiln_codegen kiln_cache kiln_runtime)

kiln_embed(jit ../runtime/emu/abi.hpp emulator_abi)
kiln_embed(jit compilers/emulator_shim.cuh emulator_shim)
kiln_embed(jit compilers/hiprtc_shim.cuh hiprtc_shim)
