// The algorithms and protocols that NCCL can be told to use, where it would otherwise choose by itself.
#pragma once

#include "launch/method_variant.hpp"
#include "suites/conformance/cases/sample.hpp"
#include "suites/conformance/worker/finding.hpp"

namespace lockstep::conformance {

struct NcclSetting {
  /// As a shell takes it before a command: "NCCL_ALGO=Ring NCCL_PROTO=LL". Empty for NCCL's own choice.
  [[nodiscard]] std::string text() const;

  std::vector<std::pair<std::string, std::string>> variables;
  /// Those that the algorithm exists for.
  std::vector<Collective> collectives;
};

/// What the user has set, for this variant or for all.
NcclSetting inherited_nccl_setting(const MethodVariant& method);
/// Each algorithm with each protocol that it has. Which of them run depends on the hardware and the version.
std::vector<NcclSetting> all_nccl_settings();

/// The part of a scope that is sampled again under a setting. It may have no collectives, and then is
/// nothing.
Scope scope_under(const NcclSetting& setting, const Scope& scope);
/// Whether the workers ended only because NCCL cannot make the call as it was told to.
bool is_rejection(const Finding& finding);

/// Each rejection ends the workers, so one stands for all the cases like it.
class NcclRejections {
 public:
  /// A sum of float32 is in every algorithm that runs at all, and so stands for its whole collective.
  static bool is_basic(const Case& c) {
    return !reduces(c.collective) ||
           (c.type == DataType::float32 && c.op == Op::sum && c.extra == Extra::none);
  }

  void add(const Case& c, const Finding& rejection);
  /// Why to leave the case out, or else empty.
  [[nodiscard]] std::string reason_against(const Case& c) const;

 private:
  std::vector<std::pair<Case, std::string>> rejected_;
};

}  // namespace lockstep::conformance
