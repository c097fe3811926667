cmake_minimum_required(VERSION 3.22)
project(elastic_fit LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED)

add_executable(elastic_fit elastic_fit.cpp)
target_link_libraries(elastic_fit PRIVATE lockstep::collectives)
