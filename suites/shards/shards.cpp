#include "suites/shards/shards.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "lib/os/machine.hpp"

#ifdef LOCKSTEP_HAS_MODELS
#include "models/training/strategy.hpp"
#endif

namespace lockstep::shards {
namespace {

/// A script for ctest, which runs `program --list-gpus FILE` each time that it starts, since the tests may
/// run on another host than the build. Afterwards `gpu_groups` is the RESOURCE_GROUPS of a shard on GPUs.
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

}  // namespace

std::string Shard::name() const {
  return fmt::format("{}.{}{}{}", suite, method.name, part.empty() ? "" : ".", part);
}

std::string Shard::test_name() const {
  std::string text = name().substr(suite.size() + 1);
  std::ranges::replace_if(
      text, [](char c) { return c == ':' || c == '.' || c == '-'; }, '_');
  return text;
}

bool Shard::owns(const conformance::Case& c) const {
  return part.empty() || part == (reduces(c.collective) ? "reductions" : "movement");
}

bool Shard::needs_gpus() const { return method.traits.needs_gpus; }

Options options_for(const std::string& method, std::optional<Seconds> timeout) {
  return {
      .method = method, .timeout = timeout, .plugin = environment_variable("LOCKSTEP_PLUGIN").value_or("")};
}

std::vector<Shard> all_shards() {
  std::vector<Shard> shards;
  for (const Method& method : all_methods(options_for(""))) {
    if (!method.same_as.empty()) continue;
    if (!method.algorithm.empty()) {
      shards.push_back({"check", method, ""});
      continue;
    }
    shards.push_back({"check", method, "reductions"});
    shards.push_back({"check", method, "movement"});
    shards.push_back({"train", method, ""});
    shards.push_back({"drill", method, ""});
#ifdef LOCKSTEP_HAS_MODELS
    // Several communicators on one GPU must launch in one order.
    if (shards.back().needs_gpus()) shards.push_back({"train", method, "multi_comm"});
    if (!method.traits.is_native) continue;
    for (const std::string& strategy : strategy_names()) shards.push_back({"train", method, strategy});
#endif
  }
  return shards;
}

conformance::CheckSettings settings_of(const Shard& shard) {
  conformance::CheckSettings settings;
  settings.options = options_for(shard.method.name, call_timeout);
  settings.time_limit = time_limit;
  conformance::allow(settings.known, "known");
  settings.selects = [shard](const conformance::Case& c) { return shard.owns(c); };
  // An algorithm shares everything with its engine's default but the plan, which depends on the rank count.
  settings.scope.budget = Seconds(shard.method.algorithm.empty() ? 8 : 2);
  if (!shard.method.algorithm.empty()) settings.scope.ranks = {2, 3, 4, 6, 7};
  return settings;
}

std::string ctest_script(const std::string& program) {
  std::string script = gpu_script(program, std::filesystem::absolute("gpus.json"));
  for (const Shard& shard : all_shards()) {
    script += fmt::format("add_test([[{}]] [==[{}]==] --gtest_filter={}.{})\n", shard.name(), program,
                          shard.suite, shard.test_name());
    script += fmt::format(
        "set_tests_properties([[{}]] PROPERTIES LABELS [[{};{}]] PROCESSORS 2 TIMEOUT {} SKIP_RETURN_CODE "
        "77)\n",
        shard.name(), shard.suite, shard.method.engine, ctest_timeout.count());
    if (shard.needs_gpus())
      script += fmt::format("set_tests_properties([[{}]] PROPERTIES RESOURCE_GROUPS ${{gpu_groups}})\n",
                            shard.name());
  }
  return script;
}

}  // namespace lockstep::shards
