#include "suites/conformance/judge/nccl_settings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::conformance {

std::string NcclSetting::text() const {
  std::vector<std::string> words;
  for (const auto& [name, value] : variables) words.push_back(name + "=" + shell_command({value}));
  return join(words, " ");
}

NcclSetting inherited_nccl_setting(const MethodVariant& method) {
  NcclSetting setting;
  for (const char* name : {"NCCL_ALGO", "NCCL_PROTO"}) {
    std::optional<std::string> value = environment_variable(name);
    for (const auto& [variable, given] : method.variables) {
      if (variable == name) value = given;
    }
    if (value) setting.variables.emplace_back(name, *value);
  }
  return setting;
}

std::vector<NcclSetting> all_nccl_settings() {
  using enum Collective;
  std::vector<NcclSetting> all;
  const auto add = [&](const char* algorithm, const char* protocol, std::vector<Collective> collectives) {
    all.push_back({{{"NCCL_ALGO", algorithm}, {"NCCL_PROTO", protocol}}, std::move(collectives)});
  };
  for (const char* protocol : {"LL", "LL128", "Simple"}) {
    add("Ring", protocol, {all_reduce, reduce, broadcast, all_gather, reduce_scatter});
    add("Tree", protocol, {all_reduce});
  }
  add("NVLS", "Simple", {all_reduce, all_gather, reduce_scatter});
  add("NVLSTree", "Simple", {all_reduce});
  add("PAT", "Simple", {all_gather, reduce_scatter});
  add("CollnetDirect", "Simple", {all_reduce, all_gather, reduce_scatter});
  add("CollnetChain", "Simple", {all_reduce});
  return all;
}

Scope scope_under(const NcclSetting& setting, const Scope& scope) {
  Scope part = scope;
  part.full = false;
  part.budget = std::min(scope.budget, default_budget) / 8;
  part.ranks = {*std::ranges::max_element(scope.ranks)};
  part.collectives.clear();
  for (const Collective collective : setting.collectives) {
    const bool asked = scope.collectives.empty() || std::ranges::count(scope.collectives, collective) > 0;
    // One rank only copies, whatever it is told.
    if (asked && part.ranks.front() > 1 && (scope.ops.empty() || reduces(collective))) {
      part.collectives.push_back(collective);
    }
  }
  return part;
}

bool is_rejection(const Finding& finding) {
  // Versions begin the first with "no" or "No". The second is for a name that an older NCCL does not know.
  return finding.detail.find("algorithm/protocol available") != std::string::npos ||
         finding.detail.find("Unrecognized element token") != std::string::npos;
}

void NcclRejections::add(const Case& c, const Finding& rejection) {
  // The plug-in says what an older NCCL did in place of rejecting it.
  constexpr std::string_view mark = "algorithm/protocol available: ";
  const std::size_t at = rejection.detail.find(mark);
  const std::string what =
      at == std::string::npos ? "NCCL rejects the setting" : rejection.detail.substr(at + mark.size());
  rejected_.emplace_back(c, fmt::format("{} for such a call of {}", what, name_of(c.collective)));
}

std::string NcclRejections::reason_against(const Case& c) const {
  for (const auto& [one, reason] : rejected_) {
    const bool is_alike = one.type == c.type && one.op == c.op && one.extra == c.extra;
    if (one.collective == c.collective && one.ranks == c.ranks && (is_basic(one) || is_alike)) return reason;
  }
  return "";
}

}  // namespace lockstep::conformance
