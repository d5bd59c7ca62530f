find_package(PkgConfig REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

kiln_component(cache USES kiln_base PkgConfig::zstd)
