# The libraries without which nothing builds. All that are missing are named at once, with their packages.

set(debian_packages "")
set(conda_packages "")
macro(lockstep_need found debian conda)
  if(NOT ${found})
    string(APPEND debian_packages " ${debian}")
    string(APPEND conda_packages " ${conda}")
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)
lockstep_need(PKG_CONFIG_FOUND pkg-config pkg-config)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(lockstep_sodium QUIET IMPORTED_TARGET libsodium)
  pkg_check_modules(lockstep_xxhash QUIET IMPORTED_TARGET libxxhash)
  pkg_check_modules(lockstep_hwloc QUIET IMPORTED_TARGET hwloc)
endif()
lockstep_need(lockstep_sodium_FOUND libsodium-dev libsodium)
lockstep_need(lockstep_xxhash_FOUND libxxhash-dev xxhash)
find_package(fmt QUIET)
lockstep_need(fmt_FOUND libfmt-dev fmt)
find_package(hwy 1.0.3 QUIET)
lockstep_need(hwy_FOUND libhwy-dev libhwy)
find_package(nlohmann_json 3.10 QUIET)
lockstep_need(nlohmann_json_FOUND nlohmann-json3-dev nlohmann_json)

if(LOCKSTEP_BUILD_COMMAND)
  lockstep_need(lockstep_hwloc_FOUND libhwloc-dev "libhwloc libxml2-devel")
  find_package(cereal QUIET)
  lockstep_need(cereal_FOUND libcereal-dev cereal)
  find_package(CLI11 2.1 QUIET)
  lockstep_need(CLI11_FOUND libcli11-dev cli11)
endif()

if(debian_packages)
  message(FATAL_ERROR
    "Lockstep needs libraries that are missing or too old. Install them with one of these commands:\n"
    "  sudo apt-get install${debian_packages}\n"
    "  micromamba install -c conda-forge${conda_packages}\n")
endif()
