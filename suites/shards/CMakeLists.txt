find_package(GTest REQUIRED)

add_library(shard_list STATIC shards.cpp)
target_link_libraries(shard_list PUBLIC lockstep_suites)
target_compile_options(shard_list PRIVATE -O0)
add_executable(shards main.cpp)
target_link_libraries(shards PRIVATE shard_list GTest::gtest)
target_compile_options(shards PRIVATE -O0)
if(TARGET lockstep_models)
  target_sources(shards PRIVATE training.cpp)
endif()

# The program itself lists its shards, so a method that is added to the registry gets its own.
set(list ${CMAKE_CURRENT_BINARY_DIR}/shards.cmake)
add_custom_command(TARGET shards POST_BUILD COMMAND shards --list-shards ${list} BYPRODUCTS ${list} VERBATIM)
file(CONFIGURE OUTPUT include_shards.cmake @ONLY CONTENT [[
if(EXISTS "@list@")
  include("@list@")
else()
  add_test(shards.not_built shards.not_built)
  set_tests_properties(shards.not_built PROPERTIES TIMEOUT 1)
endif()
]])
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/include_shards.cmake)
