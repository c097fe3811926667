# Each reproducer is linked to its vendor's library and to nothing of ours.

function(lockstep_reproducers pattern library)
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  foreach(source ${sources})
    get_filename_component(id ${source} NAME_WE)
    add_executable(${id} ${source})
    target_link_libraries(${id} PRIVATE ${library} Threads::Threads)
    target_compile_options(${id} PRIVATE -O0)
    set_target_properties(${id} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/reproducers)
    add_dependencies(reproducers ${id})
  endforeach()
endfunction()

add_custom_target(reproducers)

pkg_check_modules(reproducer_openmpi QUIET IMPORTED_TARGET ompi-c)
if(reproducer_openmpi_FOUND)
  lockstep_reproducers(openmpi_*.c PkgConfig::reproducer_openmpi)
endif()

pkg_check_modules(reproducer_mpich QUIET IMPORTED_TARGET mpich)
if(reproducer_mpich_FOUND)
  lockstep_reproducers(mpich_*.c PkgConfig::reproducer_mpich)
endif()

if(TARGET lockstep_plugin_gloo)
  include_directories(SYSTEM ${LOCKSTEP_GLOO_INCLUDES})
  lockstep_reproducers(gloo_*.cpp ${LOCKSTEP_GLOO_LIBRARY})
endif()

if(TARGET lockstep_plugin_nccl)
  find_package(CUDAToolkit QUIET)
  get_target_property(nccl_headers lockstep_plugin_nccl LOCKSTEP_VENDOR_INCLUDES)
  include_directories(SYSTEM ${nccl_headers})
  lockstep_reproducers(nccl_*.c "${LOCKSTEP_NCCL_LIBRARY};CUDA::cudart_static")
endif()
