kiln_component(ops USES kiln_ir)
