# Sets ENGINE_library and ENGINE_includes for each vendor library that is installed.

include(CheckSymbolExists)

# The first of `files` that is the MPI library itself, which Debian calls libmpich for MPICH.
function(lockstep_pick_mpi result)
  list(FILTER ARGN INCLUDE REGEX "/libmpi[^/]*\\.so[.0-9]*$")
  list(FILTER ARGN EXCLUDE REGEX "(cxx|fort|mpif|usempi)[^/]*$")
  list(POP_FRONT ARGN first)
  set(${result} ${first} PARENT_SCOPE)
endfunction()

# `mpi` is the MPI that the user names in FindMPI's way; failing that Open MPI; failing that the site's.
if(NOT MPI_HOME AND NOT DEFINED ENV{MPI_HOME} AND NOT MPI_C_COMPILER)
  pkg_check_modules(lockstep_openmpi QUIET ompi-c)
else()
  set(lockstep_openmpi_FOUND FALSE) # Hides what an earlier configuration cached.
endif()
if(lockstep_openmpi_FOUND)
  lockstep_pick_mpi(mpi_library ${lockstep_openmpi_LINK_LIBRARIES})
  set(mpi_includes ${lockstep_openmpi_INCLUDE_DIRS})
else()
  # A conda environment's linker does not find what the site's MPI needs in turn, and FindMPI's trial would fail.
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--allow-shlib-undefined")
  find_package(MPI QUIET COMPONENTS C)
  if(MPI_C_FOUND)
    lockstep_pick_mpi(mpi_library ${MPI_C_LIBRARIES})
    set(mpi_includes ${MPI_C_INCLUDE_DIRS})
    set(CMAKE_REQUIRED_INCLUDES ${mpi_includes})
    set(CMAKE_REQUIRED_QUIET ON)
    check_symbol_exists(MPICH_VERSION mpi.h LOCKSTEP_MPI_IS_MPICH)
    if(LOCKSTEP_MPI_IS_MPICH)
      set(mpi_names libmpich.so.12 libmpi.so.12)
    endif()
  endif()
endif()

pkg_check_modules(lockstep_mpich QUIET mpich)
if(lockstep_mpich_FOUND)
  lockstep_pick_mpi(mpich_library ${lockstep_mpich_LINK_LIBRARIES})
  set(mpich_includes ${lockstep_mpich_INCLUDE_DIRS})
endif()

find_library(LOCKSTEP_GLOO_LIBRARY libgloo.so)
find_path(LOCKSTEP_GLOO_INCLUDES gloo/alltoallv.h)
if(LOCKSTEP_GLOO_LIBRARY AND LOCKSTEP_GLOO_INCLUDES)
  set(gloo_library ${LOCKSTEP_GLOO_LIBRARY})
  # CMake never passes /usr/include, and a conda environment's compiler does not look there. The link shows it
  # Gloo's headers without the system's C library.
  set(gloo_includes ${CMAKE_CURRENT_BINARY_DIR}/gloo_headers)
  file(MAKE_DIRECTORY ${gloo_includes})
  file(CREATE_LINK ${LOCKSTEP_GLOO_INCLUDES}/gloo ${gloo_includes}/gloo SYMBOLIC)
endif()

# Only headers are needed of CUDA. NCCL_ROOT may name a prefix, such as nvidia/nccl in a Python environment.
find_package(CUDAToolkit 11.4 QUIET)
if(CUDAToolkit_FOUND)
  set(nccl_homes ${NCCL_ROOT} $ENV{NCCL_ROOT} ${CUDAToolkit_BIN_DIR}/..)
  find_library(LOCKSTEP_NCCL_LIBRARY libnccl.so.2 HINTS ${nccl_homes} PATH_SUFFIXES lib lib64)
  find_path(LOCKSTEP_NCCL_INCLUDES nccl.h HINTS ${nccl_homes} PATH_SUFFIXES include)
  if(LOCKSTEP_NCCL_LIBRARY AND LOCKSTEP_NCCL_INCLUDES)
    file(STRINGS ${LOCKSTEP_NCCL_INCLUDES}/nccl.h nccl_splits REGEX "ncclCommSplit")
    if(nccl_splits) # From 2.18 on.
      set(nccl_library ${LOCKSTEP_NCCL_LIBRARY})
      set(nccl_includes ${LOCKSTEP_NCCL_INCLUDES} ${CUDAToolkit_INCLUDE_DIRS})
    endif()
  endif()
endif()
