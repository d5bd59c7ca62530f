find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)

kiln_component(base
  USES fmt::fmt spdlog::spdlog PkgConfig::sodium Threads::Threads ${CMAKE_DL_LIBS}
  EXCLUDE ^http/)
add_subdirectory(http)
