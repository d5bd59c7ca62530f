kiln_component(codegen USES kiln_ir)

foreach(section core masked_load unaligned_load bf16 f16 extrema approximate cluster overlap atomic fault
                report checks checked_integer)
  kiln_embed(codegen gpu_source/prelude/${section}.cuh prelude_${section})
endforeach()

foreach(folder matmul attention)
  file(GLOB templates CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/templates/*.cuh)
  foreach(file ${templates})
    cmake_path(GET file STEM name)
    kiln_embed(codegen ${file} ${folder}_${name})
  endforeach()
endforeach()
