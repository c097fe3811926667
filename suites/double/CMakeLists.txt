# A test double of NCCL and CUDA, and the NCCL plug-in's sources built against it as the method nccl-double.
# Nothing here is installed. The double exports no function of NCCL's, so the method nccl cannot load it.

if(NOT TARGET lockstep_plugin_nccl)
  return()
endif()
get_target_property(vendor_headers lockstep_plugin_nccl LOCKSTEP_VENDOR_INCLUDES)
set(here LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS script.cpp cuda/*.cpp nccl/*.cpp)
add_library(lockstep_double SHARED ${sources})
target_include_directories(lockstep_double PUBLIC ${PROJECT_BINARY_DIR}/rooms/suites PRIVATE ${PROJECT_BINARY_DIR}/rooms/lib)
target_include_directories(lockstep_double SYSTEM PUBLIC ${vendor_headers})
target_link_libraries(lockstep_double PRIVATE Threads::Threads)
set_target_properties(lockstep_double PROPERTIES ${here})

get_target_property(sources lockstep_plugin_nccl SOURCES)
list(FILTER sources EXCLUDE REGEX "/symbols\\.cpp$")
add_library(nccl_double MODULE ${sources} symbols.cpp)
target_include_directories(nccl_double PRIVATE ${PROJECT_SOURCE_DIR}/collectives/include
                           ${PROJECT_SOURCE_DIR}/collectives/plugins)
target_compile_definitions(nccl_double PRIVATE LOCKSTEP_ENGINE="nccl-double")
target_link_libraries(nccl_double PRIVATE lockstep_double)
set_target_properties(nccl_double PROPERTIES PREFIX "" OUTPUT_NAME nccl-double ${here})
