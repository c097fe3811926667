# It sees only the headers that are installed, and links the shared library.
add_executable(release_program 0.1/program.cpp)
target_link_libraries(release_program PRIVATE lockstep::collectives Threads::Threads)
target_compile_options(release_program PRIVATE -O0)
set_target_properties(release_program PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
