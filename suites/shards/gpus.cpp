#include "suites/shards/gpus.hpp"

#include <fmt/core.h>

#include <fstream>

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "suites/shards/shards.hpp"

namespace lockstep::shards {

std::string gpu_script(const std::string& program, const std::string& file) {
  // Without a resource file ctest ignores the groups, and a shard finds no GPU and is skipped.
  return fmt::format(R"cmake(set(gpu_file [==[{2}]==])
execute_process(COMMAND [==[{0}]==] --list-gpus "${{gpu_file}}" OUTPUT_VARIABLE gpus)
if(gpus GREATER 0)
  set(CTEST_RESOURCE_SPEC_FILE "${{gpu_file}}")
endif()
if(NOT gpus GREATER 0 OR gpus GREATER {1})
  set(gpus {1})
endif()
set(gpu_groups "${{gpus}},gpus:1")
)cmake",
                     program, most_gpus, file);
}

int write_gpu_file(const std::string& path) {
  // With it, a method counts the ranks that may share the GPUs.
  unsetenv("LOCKSTEP_NCCL_SHARE_GPU");
  int count = 0;
  for (const Shard& shard : all_shards()) {
    if (shard.needs_gpus() && shard.suite == "drill")
      count = std::max(count, probe(shard.method, options_for(shard.method.name)).gpus);
  }
  std::vector<std::string> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(fmt::format(R"({{"id": "{}"}})", ordinal));
  if (count > 0) {
    std::ofstream(path) << fmt::format(
        R"({{"version": {{"major": 1, "minor": 0}}, "local": [{{"gpus": [{}]}}]}})", join(gpus, ", "));
  }
  return count;
}

void keep_to_given_gpus() {
  const std::vector<std::string> visible =
      split(environment_variable("CUDA_VISIBLE_DEVICES").value_or(""), ',');
  std::vector<std::string> given;
  // Each is "id:ORDINAL,slots:1".
  while (const auto group =
             environment_variable(fmt::format("CTEST_RESOURCE_GROUP_{}_GPUS", given.size()).c_str())) {
    const auto ordinal = to_integer(group->substr(3, group->find(',') - 3));
    if (!ordinal) refuse("ctest gave the GPU '{}', but a GPU's id must be its ordinal", *group);
    given.push_back(visible.empty() ? std::to_string(*ordinal) : visible.at(*ordinal));
  }
  if (given.empty()) return;
  setenv("CUDA_VISIBLE_DEVICES", join(given, ",").c_str(), 1);
  fmt::print("ctest gives this test the GPUs {}\n", join(given, ", "));
}

}  // namespace lockstep::shards
