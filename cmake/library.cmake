# liblockstep.so, the target lockstep::collectives: the objects of the static rooms, with only the public API
# exported. Our own programs link the rooms instead, since they use more than that.

add_library(lockstep_shared SHARED $<TARGET_OBJECTS:lockstep_lib> $<TARGET_OBJECTS:lockstep_collectives>)
add_library(lockstep::collectives ALIAS lockstep_shared)

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(lockstep_shared PROPERTIES
  OUTPUT_NAME lockstep EXPORT_NAME collectives LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
# Before 1.0, each minor version may change the ABI. A version takes links, which a wheel cannot hold.
if(NOT SKBUILD)
  set_target_properties(lockstep_shared PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
target_link_libraries(lockstep_shared PRIVATE lockstep_lib)
add_dependencies(lockstep_shared lockstep_collectives)
target_link_options(lockstep_shared PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--as-needed)
# It may leave a thread and an exit handler behind, so dlclose must not unmap it.
target_link_options(lockstep_shared PRIVATE LINKER:-z,nodelete)
target_compile_features(lockstep_shared INTERFACE cxx_std_20)
target_include_directories(lockstep_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/collectives/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
