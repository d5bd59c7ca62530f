kiln_component(cache USES kiln_base)
