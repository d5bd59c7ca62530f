# Compiler and linker settings shared by every target.
include(CheckLinkerFlag)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The interpreter and constant folding must round exactly as written, so no contraction.
# Designated initialisers leave fields at their defaults on purpose.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
# The hot loops are in generated kernels, so -O3 would only make the build slower.
add_compile_options($<$<CONFIG:Release>:-O2>)
if(KILN_WERROR)
  add_compile_options(-Werror)
endif()

# fmt and spdlog are compiled in, so nothing is left for their libraries to supply.
add_link_options(LINKER:--as-needed)

check_linker_flag(CXX -fuse-ld=lld KILN_HAVE_LLD)
if(KILN_HAVE_LLD)
  add_link_options(-fuse-ld=lld)
endif()
