# The vendor plug-ins. Each is compiled against its library's headers and left unlinked: the library is
# loaded first, at run time, so the user can choose another build of it.

add_custom_target(lockstep_plugins)

set_property(SOURCE ../engines/plugin/vendor.cpp TARGET_DIRECTORY lockstep_collectives APPEND PROPERTY
  COMPILE_DEFINITIONS LOCKSTEP_ARCHITECTURE="${CMAKE_LIBRARY_ARCHITECTURE}")

# lockstep_plugin(ENGINE SOURCES folder NAMES sonames... [LIBRARY file INCLUDES folders...]) tells the registry
# where the engine's library may be and, given a LIBRARY, builds the plug-in.
function(lockstep_plugin engine)
  cmake_parse_arguments(arg "" "SOURCES;LIBRARY" "NAMES;INCLUDES" ${ARGN})
  set(files ${arg_NAMES})
  if(arg_LIBRARY)
    file(REAL_PATH ${arg_LIBRARY} library)
    list(PREPEND files ${library})
    message(STATUS "Lockstep plug-in ${engine}: for ${library}")

    set(target lockstep_plugin_${engine})
    file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES}/*.cpp)
    add_library(${target} MODULE ${sources})
    target_include_directories(${target} PRIVATE ../include . ${PROJECT_BINARY_DIR}/rooms/lib)
    target_include_directories(${target} SYSTEM PRIVATE ${arg_INCLUDES})
    target_compile_definitions(${target} PRIVATE LOCKSTEP_ENGINE="${engine}")
    target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES
      LOCKSTEP_VENDOR_LIBRARY ${library} LOCKSTEP_VENDOR_INCLUDES "${arg_INCLUDES}"
      PREFIX "" OUTPUT_NAME ${engine} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lockstep)
    install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/lockstep)
    add_dependencies(lockstep_plugins ${target})
  elseif(LOCKSTEP_BUILD_PLUGINS)
    message(STATUS "Lockstep plug-in ${engine}: not built, because its library was not found")
  endif()
  list(JOIN files : files)
  string(TOUPPER ${engine} upper)
  set_property(SOURCE ../engines/registry.cpp TARGET_DIRECTORY lockstep_collectives APPEND PROPERTY
    COMPILE_DEFINITIONS LOCKSTEP_FILES_${upper}="${files}")
endfunction()

set(mpi_names libmpi.so.40)
if(LOCKSTEP_BUILD_PLUGINS)
  include(find_libraries.cmake)
endif()

lockstep_plugin(mpi SOURCES mpi NAMES ${mpi_names} LIBRARY ${mpi_library} INCLUDES ${mpi_includes})
lockstep_plugin(mpich SOURCES mpi NAMES libmpich.so.12 libmpi.so.12
                LIBRARY ${mpich_library} INCLUDES ${mpich_includes})
lockstep_plugin(gloo SOURCES gloo NAMES libgloo.so.0 libgloo.so LIBRARY ${gloo_library} INCLUDES ${gloo_includes})
lockstep_plugin(nccl SOURCES nccl NAMES libnccl.so.2 LIBRARY ${nccl_library} INCLUDES ${nccl_includes})
