# The CUDA kernels' own source, run on the CPU. Nothing here is installed.

add_library(cpu_grid STATIC cpu_grid.cpp)
target_include_directories(cpu_grid PUBLIC ${PROJECT_BINARY_DIR}/rooms/suites ${PROJECT_BINARY_DIR}/rooms/lib
                                           ${PROJECT_SOURCE_DIR}/lib/include)
