// How ctest shares out the GPUs among the shards that need them.
#pragma once

#include <string>

namespace lockstep::shards {

/// A script for ctest, which runs `program --list-gpus FILE` each time that it starts, since the tests may
/// run on another host than the build. Afterwards `gpu_groups` is the RESOURCE_GROUPS of a shard on GPUs.
std::string gpu_script(const std::string& program, const std::string& file);

/// Writes ctest's resource file, and returns how many GPUs are in it.
int write_gpu_file(const std::string& path);

/// Hides the GPUs that ctest has not given to this test.
void keep_to_given_gpus();

}  // namespace lockstep::shards
