find_package(GTest REQUIRED)

add_executable(shards gpus.cpp main.cpp partition_test.cpp shards.cpp)
target_link_libraries(shards PRIVATE lockstep_suites GTest::gtest)
target_compile_options(shards PRIVATE -O0)
if(TARGET lockstep_models)
  target_sources(shards PRIVATE drill.cpp simulation.cpp training.cpp)
  target_include_directories(shards PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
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

add_test(NAME unit.shards COMMAND shards --gtest_filter=partition.*)
set_tests_properties(unit.shards PROPERTIES LABELS unit TIMEOUT 120)
