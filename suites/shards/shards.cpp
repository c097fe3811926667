#include "suites/shards/shards.hpp"

#include <algorithm>
#include <filesystem>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

#ifdef LOCKSTEP_HAS_MODELS
#include "models/training/strategy.hpp"
#endif

namespace lockstep::shards {
namespace {

/// Two shards of one name would replace each other's results, and the report would show only one.
constexpr const char* note_shard = R"cmake(macro(lockstep_note_shard name folder)
  list(FIND lockstep_folders "${folder}" earlier)
  if(NOT earlier EQUAL -1)
    message(FATAL_ERROR "lockstep_add_suites() adds ${name} twice; name another build as METHOD@LIBRARY")
  endif()
  list(APPEND lockstep_shards "${name}")
  list(APPEND lockstep_folders "${folder}")
endmacro()
)cmake";

std::string quoted_for_cmake(const std::vector<std::string>& words) {
  return fmt::format("[==[{}]==]", join(words, "]==] [==["));
}

/// How many this host has for the shards that need them.
int count_gpus(const std::vector<Shard>& shards) {
  // With it, a method counts the ranks that may share the GPUs.
  unsetenv("LOCKSTEP_NCCL_SHARE_GPU");
  int count = 0;
  for (const Shard& shard : shards) {
    if (shard.needs_gpus() && shard.suite == "drill")
      count = std::max(count, probe(shard.method.method, shard.method.options).gpus);
  }
  return count;
}

/// Returns the line that tells ctest of the file.
std::string write_gpu_file(const std::string& folder, int count) {
  std::vector<std::string> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(fmt::format(R"({{"id": "{}"}})", ordinal));
  std::filesystem::create_directories(folder);
  const std::string path = std::filesystem::absolute(folder + "/gpus.json");
  replace_file(path, fmt::format(R"({{"version": {{"major": 1, "minor": 0}}, "local": [{{"gpus": [{}]}}]}})",
                                 join(gpus, ", ")));
  return fmt::format("set(CTEST_RESOURCE_SPEC_FILE {})\n", quoted_for_cmake({path}));
}

}  // namespace

Settings Settings::parse(const std::vector<std::string>& words) {
  Settings settings;
  settings.job.options.plugin = environment_variable("LOCKSTEP_PLUGIN").value_or("");
  for (std::size_t i = 0; i < words.size(); i += 2) {
    const std::string& flag = words[i];
    if (i + 1 == words.size()) refuse("a value is missing after {}", flag);
    const std::string& value = words[i + 1];
    if (flag == "--method") {
      settings.job.methods.push_back(value);
    } else if (flag == "--plugin") {
      settings.job.options.plugin = existing_path(value);
    } else if (flag == "--library") {
      settings.job.options.library = existing_path(value);
    } else if (flag == "--allow") {
      conformance::allow(settings.known, value);
    } else if (flag == "--ranks") {
      const std::int64_t ranks = to_integer(value).value_or(0);
      if (ranks < 2 || ranks > 64) refuse("RANKS must be from 2 to 64, not '{}'", value);
      settings.ranks = static_cast<int>(ranks);
    } else if (flag == "--full" || flag == "--strict") {
      (flag == "--full" ? settings.full : settings.strict) = value == "TRUE";
    } else if (flag == "--out") {
      settings.out = value;
    } else {
      refuse("unknown flag '{}'; this program is run by the tests of lockstep_add_suites()", flag);
    }
  }
  return settings;
}

std::string Shard::name() const {
  return fmt::format("{}.{}{}{}", suite, method.name, part.empty() ? "" : ".", part);
}

std::string Shard::test_name() const {
  std::string text = method.file_name() + (part.empty() ? "" : "_" + part);
  std::ranges::replace(text, '-', '_');
  return text;
}

bool Shard::owns(const conformance::Case& c) const {
  return part.empty() || part == (reduces(c.collective) ? "reductions" : "movement");
}

std::vector<Shard> all_shards(const Settings& settings) {
  const std::vector<Candidate> chosen = settings.job.chosen_methods();
  std::vector<Shard> shards;
  for (const Candidate& one : settings.full ? with_algorithms(chosen) : chosen) {
    if (std::ranges::count(chosen, one.name, &Candidate::name) == 0) {
      // Its engine's `train` shard takes it too.
      if (one.method.same_as.empty()) shards.push_back({"check", one, ""});
      continue;
    }
    shards.push_back({"check", one, "reductions"});
    shards.push_back({"check", one, "movement"});
    shards.push_back({"train", one, ""});
    shards.push_back({"drill", one, ""});
#ifdef LOCKSTEP_HAS_MODELS
    // Several communicators on one GPU must launch in one order.
    if (shards.back().needs_gpus()) shards.push_back({"train", one, "multi_comm"});
    if (!settings.full || !one.method.traits.is_native) continue;
    for (const std::string& strategy : strategy_names()) shards.push_back({"train", one, strategy});
#endif
  }
  return shards;
}

conformance::CheckSettings settings_of(const Shard& shard, const Settings& settings) {
  conformance::CheckSettings check;
  check.method = shard.method;
  check.method.options.timeout = call_timeout;
  check.time_limit = time_limit;
  check.known = settings.known;
  check.selects = [shard](const conformance::Case& c) { return shard.owns(c); };
  // An algorithm shares everything with its engine's default but the plan, which depends on the rank count.
  check.scope.budget = Seconds(shard.part.empty() ? 2 : 8);
  if (shard.part.empty()) check.scope.ranks = {2, 3, 4, 6, 7};
  if (settings.ranks > 0) check.scope.ranks = {settings.ranks};
  return check;
}

std::string ctest_script(const Settings& settings, const std::vector<std::string>& command) {
  const std::vector<Shard> shards = all_shards(settings);
  const int gpus = count_gpus(shards);
  // Without a resource file ctest ignores the groups, and a shard finds no GPU and is skipped.
  std::string script = note_shard + (gpus > 0 ? write_gpu_file(settings.out, gpus) : "");
  const int wanted = settings.ranks > 0 ? settings.ranks : most_gpus;
  for (const Shard& shard : shards) {
    const std::string name = quoted_for_cmake({shard.name()});
    script += fmt::format("add_test({} {} --gtest_filter={}.{})\n", name, quoted_for_cmake(command),
                          shard.suite, shard.test_name());
    // A vendor's lesser algorithms stall at some sizes.
    const bool is_slow =
        shard.suite == "check" && shard.part.empty() && !shard.method.method.traits.is_native;
    const std::string groups = shard.needs_gpus() ? fmt::format(" RESOURCE_GROUPS {},gpus:1",
                                                                gpus > 0 ? std::min(gpus, wanted) : wanted)
                                                  : "";
    script += fmt::format(
        "set_tests_properties({} PROPERTIES LABELS [[{};{}{}]] PROCESSORS {} TIMEOUT {} SKIP_RETURN_CODE "
        "77{})\n",
        name, shard.suite, shard.method.method.engine, is_slow ? ";slow" : "", std::max(settings.ranks, 2),
        ctest_timeout.count(), groups);
    script += fmt::format("lockstep_note_shard({} {})\n", name, shard.folder_name());
  }
  return script;
}

}  // namespace lockstep::shards
