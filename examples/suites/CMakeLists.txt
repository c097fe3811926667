# A site's acceptance tests, with no source of Lockstep's. Configure it with -DCMAKE_PREFIX_PATH=PREFIX, and run ctest.
cmake_minimum_required(VERSION 3.22)
project(acceptance LANGUAGES NONE)

find_package(lockstep REQUIRED)
enable_testing()

# check.tcp.*, train.tcp and drill.tcp, and the same for nccl, which are skipped where there is no GPU.
lockstep_add_suites(METHOD tcp nccl RANKS 3)

# Any command can be a test too.
add_test(NAME speed COMMAND lockstep::lockstep bench all_reduce --method tcp -e 1K)
set_tests_properties(speed PROPERTIES RUN_SERIAL ON TIMEOUT 120)
