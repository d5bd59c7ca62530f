# What `cmake --install` lays down. Each file finds the others from where it is, so the whole
# prefix can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
set(pkg_config_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# kiln_relative_folder(VARIABLE FROM TO): the path from one installed folder to another.
function(kiln_relative_folder variable from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE path)
  set(${variable} ${path} PARENT_SCOPE)
endfunction()

install(TARGETS kiln EXPORT kiln
        LIBRARY COMPONENT library NAMELINK_COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/kiln COMPONENT library)

if(KILN_CPU)
  install(TARGETS kiln_llvm LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cpu)
endif()

if(TARGET kiln_http)
  install(TARGETS kiln_http LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT http)
endif()

if(TARGET kiln_command)
  kiln_relative_folder(libraries ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR})
  set_target_properties(kiln_command PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  install(TARGETS kiln_command RUNTIME COMPONENT command)
endif()

install(DIRECTORY include/kiln TYPE INCLUDE COMPONENT development)

install(EXPORT kiln NAMESPACE kiln:: FILE kiln-targets.cmake DESTINATION ${package_folder}
        COMPONENT development)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/kiln-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES cmake/kiln-config.cmake ${PROJECT_BINARY_DIR}/kiln-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)

kiln_relative_folder(pc_prefix ${pkg_config_folder} .)
kiln_relative_folder(pc_libdir . ${CMAKE_INSTALL_LIBDIR})
kiln_relative_folder(pc_includedir . ${CMAKE_INSTALL_INCLUDEDIR})
configure_file(cmake/kiln.pc.in kiln.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kiln.pc DESTINATION ${pkg_config_folder} COMPONENT development)
