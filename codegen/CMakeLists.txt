kiln_component(codegen USES kiln_ir)
