kiln_component(jit USES kiln_ops kiln_codegen kiln_cache kiln_runtime)
