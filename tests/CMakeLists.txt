# Tests of Lockstep itself. They may use every room, and reach each other's headers as "tests/...".
set(test_headers ${PROJECT_BINARY_DIR}/rooms/tests)
file(MAKE_DIRECTORY ${test_headers})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${test_headers}/tests SYMBOLIC)
include_directories(${test_headers})

add_subdirectory(double)
add_subdirectory(gpu)
add_subdirectory(unit)
add_subdirectory(commands)
add_subdirectory(planted)
add_subdirectory(release)
add_subdirectory(plugins)
