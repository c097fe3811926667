# Everything that Lockstep needs to build and run, for a machine without root. See docs/guides/install.md.
# It holds no MPI, so that the build finds the site's own.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.22
  - ninja
  - pkg-config
  - cereal
  - cli11
  - fmt
  - gtest
  - libhwloc
  - libhwy
  - libsodium
  - libxml2-devel  # named by hwloc's pkg-config file
  - nlohmann_json
  - onednn
  - xxhash
  - zlib
  - python >=3.10
  - jinja2
  - matplotlib-base
