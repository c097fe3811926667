add_executable(network_probe network_probe.cpp)
target_link_libraries(network_probe PRIVATE lockstep_models)
set_target_properties(network_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME optional.pytorch COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run)
set_tests_properties(optional.pytorch PROPERTIES LABELS "optional;slow" SKIP_RETURN_CODE 77 PROCESSORS 2 TIMEOUT 900
                     ENVIRONMENT LOCKSTEP_BUILD=${PROJECT_BINARY_DIR})
