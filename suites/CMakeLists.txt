if(LOCKSTEP_BUILD_TESTS)
  add_subdirectory(unit)
endif()
