if(LOCKSTEP_BUILD_TESTS)
  add_subdirectory(unit)
  add_subdirectory(commands)
endif()
