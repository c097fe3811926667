lockstep_room(cli bench commands support)
if(TARGET lockstep_models)
  target_sources(lockstep_cli PRIVATE training/job_flags.cpp)
endif()
target_link_libraries(lockstep_cli PUBLIC lockstep_suites PRIVATE CLI11::CLI11)
# Nothing in this room is hot, and it compiles in half the time without the optimiser.
target_compile_options(lockstep_cli PRIVATE -O0)

add_executable(lockstep main.cpp)
add_executable(lockstep::lockstep ALIAS lockstep)
target_link_libraries(lockstep PRIVATE lockstep_cli)
target_link_options(lockstep PRIVATE LINKER:--gc-sections)

install(FILES completion.bash RENAME lockstep DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/bash-completion/completions)

# The programs of nccl-tests are this one under other names, which the table of collectives gives. They are
# links, which a wheel cannot hold.
if(SKBUILD)
  return()
endif()
set(table ${PROJECT_SOURCE_DIR}/lib/collective_table.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(READ ${table} rows)
string(REGEX MATCHALL "[a-z][a-z_]+_perf" programs "${rows}")
list(APPEND programs hypercube_perf)
# Builds of nccl-tests with MPI often end their names so.
list(TRANSFORM programs APPEND _mpi OUTPUT_VARIABLE mpi_programs)
foreach(program IN LISTS programs mpi_programs)
  set(link ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${program})
  file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  file(CREATE_LINK lockstep ${link} SYMBOLIC)
  install(FILES ${link} TYPE BIN)
endforeach()
