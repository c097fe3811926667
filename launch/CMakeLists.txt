lockstep_room(launch . agent hosts messages pools process)
target_link_libraries(lockstep_launch PUBLIC lockstep_collectives cereal::cereal PRIVATE PkgConfig::lockstep_hwloc)
