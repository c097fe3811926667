# Programs that suites/commands/test_vendors.py runs as ranks.

add_custom_target(lockstep_vendor_tests)

function(lockstep_vendor_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE lockstep_collectives ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(lockstep_vendor_tests ${name})
endfunction()

lockstep_vendor_program(vendor_scenarios vendor_scenarios.cpp)

foreach(engine mpi mpich)
  if(TARGET lockstep_plugin_${engine})
    get_target_property(library lockstep_plugin_${engine} LOCKSTEP_VENDOR_LIBRARY)
    lockstep_vendor_program(own_${engine} own_mpi.cpp ${library})
    target_include_directories(own_${engine} SYSTEM PRIVATE
                               $<TARGET_PROPERTY:lockstep_plugin_${engine},INCLUDE_DIRECTORIES>)

    add_library(profile_${engine} MODULE profile_mpi.cpp)
    target_include_directories(profile_${engine} SYSTEM PRIVATE
                               $<TARGET_PROPERTY:lockstep_plugin_${engine},INCLUDE_DIRECTORIES>)
    target_link_libraries(profile_${engine} PRIVATE ${library})
    # It is preloaded into programs that have no sanitizer's runtime.
    target_compile_options(profile_${engine} PRIVATE -fvisibility=default -fno-sanitize=all)
    target_link_options(profile_${engine} PRIVATE -fno-sanitize=all)
    add_dependencies(lockstep_vendor_tests profile_${engine})
  endif()
endforeach()

# test_methods.py builds the example outside the tree. This holds it to our warnings and linters.
add_library(example_plugin OBJECT ${PROJECT_SOURCE_DIR}/examples/plugin/postbox.c)
target_include_directories(example_plugin PRIVATE ${PROJECT_SOURCE_DIR}/collectives/include)
