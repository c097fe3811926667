# What tests the device paths, on a GPU or without one. Nothing here is installed.

# The CUDA kernels' own source, run on the CPU.
add_library(cpu_grid STATIC cpu_grid.cpp)
target_include_directories(cpu_grid PUBLIC ${PROJECT_BINARY_DIR}/rooms/lib ${PROJECT_SOURCE_DIR}/lib/include)

# Each rank runs this; tests/commands/test_gpu.py and ci/gpu-check start them.
find_package(GTest REQUIRED)
add_executable(gpu_training_tests training_test.cpp)
target_link_libraries(gpu_training_tests PRIVATE lockstep_collectives GTest::gtest_main)
target_compile_options(gpu_training_tests PRIVATE -O0)

if(TARGET lockstep_double)
  add_library(cuda_stand_in MODULE stand_in.cpp)
  target_link_libraries(cuda_stand_in PRIVATE cpu_grid lockstep_double)
  set_target_properties(cuda_stand_in PROPERTIES
    PREFIX "" OUTPUT_NAME stand_in LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/suites/gpu)
endif()

if(TARGET lockstep_double AND TARGET lockstep_plugin_mpi)
  get_target_property(library lockstep_plugin_mpi LOCKSTEP_VENDOR_LIBRARY)
  add_library(cuda_aware_mpi MODULE cuda_aware_mpi.cpp)
  target_include_directories(cuda_aware_mpi SYSTEM PRIVATE $<TARGET_PROPERTY:lockstep_plugin_mpi,INCLUDE_DIRECTORIES>)
  target_link_libraries(cuda_aware_mpi PRIVATE lockstep_double ${library})
  target_compile_options(cuda_aware_mpi PRIVATE -fvisibility=default)
  set_target_properties(cuda_aware_mpi PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/suites/gpu)
endif()
