kiln_component(codegen USES kiln_ir)

kiln_embed(codegen prelude gpu_source/prelude/*.cuh)
kiln_embed(codegen matmul matmul/templates/*.cuh)
kiln_embed(codegen attention attention/templates/*.cuh)
