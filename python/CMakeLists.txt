# The Python package `lockstep`, which is reports/lockstep and python/lockstep laid over each other.
# A wheel has it at the top, with the binding, and all else that is installed inside it. Any other installation
# has it in share/lockstep/python, without the binding, and the command looks for it there.

if(NOT LOCKSTEP_BUILD_COMMAND)
  return()
endif()
set(halves ${PROJECT_SOURCE_DIR}/reports/lockstep/ ${CMAKE_CURRENT_SOURCE_DIR}/lockstep/)

if(SKBUILD)
  set(package .)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
  # With its run time in a package apart, nanobind reaches the stable ABI from Python 3.10 and not from 3.12.
  nanobind_add_module(_native BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS ${sources})
  target_link_libraries(_native PRIVATE lockstep::collectives)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
  install(TARGETS _native LIBRARY DESTINATION ${package})
else()
  cmake_path(SET package NORMALIZE ${CMAKE_INSTALL_BINDIR}/../share/lockstep/python/lockstep)
  # The build tree's copy is made of links, so an edit needs no build.
  set(linked ${PROJECT_BINARY_DIR}/share/lockstep/python)
  file(REMOVE_RECURSE ${linked})
  file(MAKE_DIRECTORY ${linked}/lockstep)
  list(TRANSFORM halves APPEND * OUTPUT_VARIABLE patterns)
  file(GLOB entries CONFIGURE_DEPENDS ${patterns})
  list(FILTER entries EXCLUDE REGEX "/__pycache__$")
  foreach(entry IN LISTS entries)
    cmake_path(GET entry FILENAME name)
    file(CREATE_LINK ${entry} ${linked}/lockstep/${name} SYMBOLIC)
  endforeach()
endif()
install(DIRECTORY ${halves} DESTINATION ${package} PATTERN __pycache__ EXCLUDE)
