cmake_minimum_required(VERSION 3.22)
project(every_collective LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED)

add_executable(every_collective every_collective.cpp)
target_link_libraries(every_collective PRIVATE lockstep::collectives)
