kiln_component(ir USES kiln_base)
