cmake_minimum_required(VERSION 3.22)
project(lockstep VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Collective communication, with a harness that checks and times it")

include(CMakeDependentOption)
include(GNUInstallDirs)

option(LOCKSTEP_BUILD_COMMAND "Build the lockstep command" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_BUILD_PLUGINS "Build each vendor plug-in whose library is found" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(LOCKSTEP_BUILD_MODELS "Build the models if oneDNN is found" ON LOCKSTEP_BUILD_COMMAND OFF)
cmake_dependent_option(LOCKSTEP_BUILD_TESTS "Build the tests and Google Benchmark programs" ON
                       LOCKSTEP_BUILD_COMMAND OFF)
option(LOCKSTEP_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

include(cmake/rooms.cmake)

add_subdirectory(lib)
add_subdirectory(collectives)
if(LOCKSTEP_BUILD_TESTS)
  enable_testing()
endif()
if(LOCKSTEP_BUILD_MODELS)
  add_subdirectory(models)
endif()
if(LOCKSTEP_BUILD_COMMAND)
  add_subdirectory(bench)
  add_subdirectory(suites)
  add_subdirectory(cli)
endif()

include(cmake/library.cmake)
include(cmake/install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/packages.cmake)
endif()
include(cmake/unity.cmake)
