# lockstep/cuda.so, if nvcc is found. A script holds the flags, because ci/gpu-check compiles it without CMake.

set(LOCKSTEP_CUDA_ARCHITECTURES "80;90;100" CACHE STRING "The GPUs that the kernels are compiled for")
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "Lockstep CUDA kernels: not built, because no nvcc from version 12 on was found")
  return()
endif()
message(STATUS "Lockstep CUDA kernels: with ${CUDAToolkit_NVCC_EXECUTABLE}")

set(module ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lockstep/cuda.so)
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lockstep)
list(JOIN LOCKSTEP_CUDA_ARCHITECTURES " " architectures)
set(flags -MD -MF module.d -MT ${module})
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
endif()
if(LOCKSTEP_WARNINGS_AS_ERRORS)
  list(APPEND flags --Werror all-warnings)
endif()
add_custom_command(OUTPUT ${module} DEPENDS compile module.cu DEPFILE module.d VERBATIM
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile ${CUDAToolkit_NVCC_EXECUTABLE} ${module} ${architectures} ${flags}
  COMMENT "Compiling the CUDA kernels")
add_custom_target(lockstep_cuda ALL DEPENDS ${module})
install(PROGRAMS ${module} DESTINATION ${CMAKE_INSTALL_LIBDIR}/lockstep)
