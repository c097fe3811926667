lockstep_room(lib . device history kernels os results)
target_link_libraries(lockstep_lib
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE hwy::hwy nlohmann_json::nlohmann_json PkgConfig::lockstep_sodium PkgConfig::lockstep_xxhash
          ${CMAKE_DL_LIBS})
target_compile_definitions(lockstep_lib PUBLIC LOCKSTEP_VERSION="${PROJECT_VERSION}")
# fmt/core.h is the light header up to version 10; later ones declare fmt::format there only on request.
target_compile_definitions(lockstep_lib PUBLIC $<$<VERSION_GREATER_EQUAL:${fmt_VERSION},11>:FMT_DEPRECATED_HEAVY_CORE>)
# The kernels are optimised in every build type: some of their loops rely on the vectoriser.
set_source_files_properties(kernels/simd.cpp kernels/training.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-trapping-math;-fno-math-errno" SKIP_UNITY_BUILD_INCLUSION ON)

# Training digests its whole state at every step. Where xxHash can choose AVX2 at run time, that is twice as fast.
include(CheckLibraryExists)
check_library_exists("${lockstep_xxhash_LINK_LIBRARIES}" XXH3_64bits_withSeed_dispatch "" LOCKSTEP_XXHASH_DISPATCHES)
if(LOCKSTEP_XXHASH_DISPATCHES)
  set_source_files_properties(hash.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_XXHASH_DISPATCHES)
endif()

# The rules for secrets are one file, which the Python package reads too.
set(secret_rules_file ${PROJECT_SOURCE_DIR}/reports/lockstep/secret_rules.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${secret_rules_file})
file(READ ${secret_rules_file} secret_rules)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/rooms/lib/secret_rules.inc CONTENT "R\"json(@secret_rules@)json\"\n" @ONLY)

# The plug-ins and the CUDA module are found from wherever the library or the command lies.
file(RELATIVE_PATH libraries_from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(SOURCE os/machine.cpp APPEND PROPERTY
  COMPILE_DEFINITIONS LOCKSTEP_LIBRARIES_FROM_PROGRAMS="${libraries_from_programs}")
if(LOCKSTEP_BUILD_PLUGINS)
  add_subdirectory(device/cuda)
endif()
