# The installed tree. Nothing in it names its own place, so it can be moved.

include(CMakePackageConfigHelpers)

# Dependencies outside the system's folders, as in a conda environment, are still found once installed.
set_target_properties(lockstep_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS lockstep_shared EXPORT lockstep)
install(DIRECTORY lib/include/ collectives/include/ TYPE INCLUDE)

# The library's dependencies are all private, so the exported targets are the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)
install(EXPORT lockstep NAMESPACE lockstep:: FILE lockstep-targets.cmake DESTINATION ${package_folder})
file(CONFIGURE OUTPUT package/lockstep-config.cmake @ONLY
     CONTENT "include(\"\${CMAKE_CURRENT_LIST_DIR}/lockstep-targets.cmake\")\ninclude(\"\${CMAKE_CURRENT_LIST_DIR}/suites.cmake\")\n")
write_basic_package_version_file(package/lockstep-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/suites.cmake cmake/suites_report.cmake ${PROJECT_BINARY_DIR}/package/lockstep-config.cmake
              ${PROJECT_BINARY_DIR}/package/lockstep-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/lockstep.pc.in package/lockstep.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/lockstep.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep)

if(LOCKSTEP_BUILD_COMMAND)
  foreach(program lockstep shards)
    if(TARGET ${program})
      set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
      install(TARGETS ${program} EXPORT lockstep)
    endif()
  endforeach()
  install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep)
  install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep)
endif()
