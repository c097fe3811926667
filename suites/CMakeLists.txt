lockstep_room(suites checks checks/audit checks/cases checks/judge checks/oracle checks/training checks/worker)
target_link_libraries(lockstep_suites PUBLIC lockstep_collectives $<TARGET_NAME_IF_EXISTS:lockstep_models>)
# Only the oracle and the inspection of buffers are hot. The rest compiles much faster with less optimisation.
file(GLOB cold CONFIGURE_DEPENDS checks/*.cpp checks/judge/*.cpp checks/training/*.cpp)
set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS -O1)

# The known bugs are built in, so the program needs no file beside it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS checks/vendor_bugs/known.json)
file(READ checks/vendor_bugs/known.json known_bugs)
file(CONFIGURE OUTPUT generated/known_bugs.inc CONTENT "R\"json(@known_bugs@)json\"\n" @ONLY)
target_include_directories(lockstep_suites PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(LOCKSTEP_BUILD_TESTS)
  add_subdirectory(unit)
  add_subdirectory(commands)
  add_subdirectory(checks/vendor_bugs)
  add_subdirectory(planted)
  add_subdirectory(shards)
  add_subdirectory(plugins)
endif()
