# libkiln_http. The server gives cpp-httplib a stream of its own, whose interface changed in 0.19.
pkg_check_modules(httplib QUIET IMPORTED_TARGET cpp-httplib>=0.11 cpp-httplib<0.19)
if(NOT httplib_FOUND)
  message(STATUS "Kiln: no cpp-httplib 0.11 to 0.18, so no `kiln serve` and no KILN_SERVER")
  return()
endif()

add_library(kiln_http MODULE client.cpp listener.cpp part.cpp requests.cpp socket_stream.cpp)
kiln_unite_folders(kiln_http)
target_include_directories(kiln_http PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kiln_http PRIVATE PkgConfig::httplib Threads::Threads)
target_link_options(kiln_http PRIVATE LINKER:--no-undefined)
kiln_export_only_own_symbols(kiln_http)
add_dependencies(kiln_base kiln_http)
