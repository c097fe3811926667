lockstep_room(collectives communicator elastic engines engines/native engines/plugin methods network
              plans plans/algorithms stores stores/etcd training transports transports/shm transports/tcp)
target_link_libraries(lockstep_collectives PUBLIC lockstep_lib PRIVATE ${CMAKE_DL_LIBS})

# etcd needs libcurl's header now, and the library only when it is used.
find_path(LOCKSTEP_CURL_INCLUDE curl/curl.h)
if(LOCKSTEP_CURL_INCLUDE)
  set_source_files_properties(stores/etcd/http.cpp PROPERTIES
    COMPILE_DEFINITIONS LOCKSTEP_HAS_CURL INCLUDE_DIRECTORIES ${LOCKSTEP_CURL_INCLUDE})
else()
  message(STATUS "No curl/curl.h (libcurl4-openssl-dev): building without etcd")
endif()

add_subdirectory(plugins)
