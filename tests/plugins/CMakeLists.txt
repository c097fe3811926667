# Programs that tests/commands/test_vendors.py and test_protection.py run as ranks.

add_custom_target(lockstep_vendor_tests)

function(lockstep_vendor_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE lockstep_collectives ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  add_dependencies(lockstep_vendor_tests ${name})
endfunction()

lockstep_vendor_program(vendor_scenarios vendor_scenarios.cpp)
lockstep_vendor_program(known_bugs known_bugs.cpp)

foreach(engine mpi mpich)
  if(TARGET lockstep_plugin_${engine})
    get_target_property(library lockstep_plugin_${engine} LOCKSTEP_VENDOR_LIBRARY)
    lockstep_vendor_program(own_${engine} own_mpi.cpp ${library})
    target_include_directories(own_${engine} SYSTEM PRIVATE
                               $<TARGET_PROPERTY:lockstep_plugin_${engine},INCLUDE_DIRECTORIES>)

    foreach(tool profile faulty strict)
      add_library(${tool}_${engine} MODULE ${tool}_mpi.cpp)
      target_include_directories(${tool}_${engine} SYSTEM PRIVATE
                                 $<TARGET_PROPERTY:lockstep_plugin_${engine},INCLUDE_DIRECTORIES>)
      target_link_libraries(${tool}_${engine} PRIVATE ${library})
      # It is preloaded into programs that have no sanitizer's runtime.
      target_compile_options(${tool}_${engine} PRIVATE -fvisibility=default -fno-sanitize=all)
      target_link_options(${tool}_${engine} PRIVATE -fno-sanitize=all)
      add_dependencies(lockstep_vendor_tests ${tool}_${engine})
    endforeach()
  endif()
endforeach()

# test_methods.py builds the example outside the tree. This holds it to our warnings and linters.
add_library(example_plugin OBJECT ${PROJECT_SOURCE_DIR}/examples/plugin/postbox.c)
target_include_directories(example_plugin PRIVATE ${PROJECT_SOURCE_DIR}/collectives/include)
