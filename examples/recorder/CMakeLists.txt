cmake_minimum_required(VERSION 3.22)
project(recorded_fit LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED)

add_executable(recorded_fit recorded_fit.cpp)
target_link_libraries(recorded_fit PRIVATE lockstep::collectives)
