# `cpack` in the build folder makes a tarball and, on Debian and its kin, a .deb.

set(CPACK_GENERATOR TGZ)
find_program(LOCKSTEP_SHLIBDEPS dpkg-shlibdeps)
if(LOCKSTEP_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_CONTACT "The Lockstep authors")
set(CPACK_PACKAGE_DESCRIPTION "A C++20 library of collectives over shared memory, TCP, MPI and Gloo, and the
lockstep command, which launches, checks and times them.")
set(CPACK_PACKAGE_FILE_NAME lockstep-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# These are loaded or run only when they are used.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "openmpi-bin, python3-jinja2, python3-matplotlib, dataset-fashion-mnist")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "mpich, libgloo0")

include(CPack)
