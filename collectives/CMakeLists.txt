lockstep_room(collectives communicator engines engines/native engines/plugin launch plans plans/algorithms
              stores training transports transports/shm transports/tcp)
target_link_libraries(lockstep_collectives PUBLIC lockstep_lib PRIVATE ${CMAKE_DL_LIBS})
add_subdirectory(plugins)
