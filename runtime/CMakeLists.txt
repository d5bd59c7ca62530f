kiln_component(runtime USES kiln_base)
