find_package(GTest REQUIRED)

# The faults are linked into this program and no other, so no user's result can come from one.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(planted ${sources})
target_link_libraries(planted PRIVATE lockstep_suites GTest::gtest)
target_compile_options(planted PRIVATE -O0)

add_library(tampered_plugin MODULE tampered_plugin.c)
target_include_directories(tampered_plugin PRIVATE ${PROJECT_SOURCE_DIR}/collectives/include)
target_compile_definitions(tampered_plugin PRIVATE _GNU_SOURCE)
target_link_libraries(tampered_plugin PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(tampered_plugin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(part reported arithmetic transport clean findings)
  add_test(NAME planted.shm.${part} COMMAND planted --gtest_filter=${part}*)
  set_tests_properties(planted.shm.${part} PROPERTIES LABELS "planted;shm" PROCESSORS 2 TIMEOUT 300)
endforeach()

if(TARGET lockstep_models)
  add_executable(planted_drills drills/drills_test.cpp drills/faulty_trainers.cpp)
  target_link_libraries(planted_drills PRIVATE lockstep_suites GTest::gtest)
  target_compile_options(planted_drills PRIVATE -O0)
  add_test(NAME planted.shm.drills COMMAND planted_drills)
  set_tests_properties(planted.shm.drills PROPERTIES LABELS "planted;drill;shm" PROCESSORS 2 TIMEOUT 300)
endif()
