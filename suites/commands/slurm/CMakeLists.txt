add_test(NAME optional.slurm COMMAND ${LOCKSTEP_PYTHON} -B -m pytest -q -ra -p no:cacheprovider
                                     --confcutdir ${CMAKE_CURRENT_SOURCE_DIR}/.. ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(optional.slurm PROPERTIES LABELS optional PROCESSORS 2 TIMEOUT 900
                     SKIP_REGULAR_EXPRESSION "SKIPPED" ENVIRONMENT LOCKSTEP_BUILD=${PROJECT_BINARY_DIR})
