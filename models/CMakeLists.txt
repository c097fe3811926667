# Not find_package(dnnl): Debian's package file fails without OpenCL's headers, which nothing here needs.
find_path(LOCKSTEP_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
find_library(LOCKSTEP_DNNL_LIBRARY dnnl)
find_package(ZLIB)
find_package(OpenMP COMPONENTS CXX)
if(NOT (LOCKSTEP_DNNL_INCLUDE_DIR AND LOCKSTEP_DNNL_LIBRARY AND ZLIB_FOUND AND OpenMP_CXX_FOUND))
  message(STATUS "Building without the models: they need oneDNN (libdnnl-dev), zlib (zlib1g-dev) and OpenMP")
  return()
endif()

lockstep_room(models data nn nn/convolution nn/graph nn/layers
  training training/checkpoints training/strategies training/trainer)
target_include_directories(lockstep_models SYSTEM PRIVATE ${LOCKSTEP_DNNL_INCLUDE_DIR})
target_link_libraries(lockstep_models
  PUBLIC lockstep_collectives ZLIB::ZLIB
  PRIVATE ${LOCKSTEP_DNNL_LIBRARY} OpenMP::OpenMP_CXX hwy::hwy nlohmann_json::nlohmann_json)
target_compile_definitions(lockstep_models PUBLIC LOCKSTEP_HAS_MODELS)
# The layers' plain loops rely on the vectoriser, which will not turn a comparison into a mask otherwise.
set_source_files_properties(nn/layers/pooling.cpp nn/layers/relu.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
# These loops rely on unrolling, so they are optimised in every build type.
set_source_files_properties(nn/convolution/winograd_simd.cpp nn/layers/norm_kernels.cpp PROPERTIES
  COMPILE_OPTIONS -O3 SKIP_UNITY_BUILD_INCLUSION ON)
