set(folders audit common conformance conformance/cases conformance/judge conformance/oracle conformance/worker drills
  qualify sync)
if(TARGET lockstep_models)
  list(APPEND folders drills/training training)
endif()
lockstep_room(suites ${folders})
target_link_libraries(lockstep_suites PUBLIC lockstep_bench $<TARGET_NAME_IF_EXISTS:lockstep_models>)

# The known bugs are built in, so the program needs no file beside it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS conformance/vendor_bugs/known.json)
file(READ conformance/vendor_bugs/known.json known_bugs)
file(CONFIGURE OUTPUT generated/known_bugs.inc CONTENT "R\"json(@known_bugs@)json\"\n" @ONLY)
target_include_directories(lockstep_suites PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(LOCKSTEP_BUILD_TESTS)
  add_subdirectory(conformance/vendor_bugs)
  add_subdirectory(shards)
endif()
