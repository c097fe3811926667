set(folders audit common conformance conformance/cases conformance/judge conformance/oracle conformance/worker drills
  qualify sync workers)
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

find_package(GTest QUIET)
if(GTest_FOUND)
  add_subdirectory(shards)
else()
  message(STATUS "Lockstep's ctest suites: not built, because GoogleTest was not found")
endif()

if(LOCKSTEP_BUILD_TESTS)
  add_subdirectory(conformance/vendor_bugs)
  if(TARGET lockstep_models)
    find_package(benchmark REQUIRED)
    lockstep_google_benchmark(accumulation lockstep_suites /shm/.*passes:4/)
    lockstep_google_benchmark(resets lockstep_suites recovery/shm/ranks:3/state:1048576/)
  endif()
endif()
