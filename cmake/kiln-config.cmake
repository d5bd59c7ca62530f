# Read by find_package(kiln). The library's interface needs no other package.
include(${CMAKE_CURRENT_LIST_DIR}/kiln-targets.cmake)
