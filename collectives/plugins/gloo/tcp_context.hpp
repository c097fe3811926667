#pragma once

#include <gloo/context.h>

#include <optional>
#include <stdexcept>

#include "metronome.hpp"
#include "support.hpp"
#include "transport.hpp"

namespace lockstep::plugins::gloo_plugin {

/// A failure whose status is known already.
struct Failure : std::runtime_error {
  Failure(lockstep_status code, const std::string& message) : std::runtime_error(message), status(code) {}
  lockstep_status status;
};

/// Gloo's TCP connections between all ranks. Unlike Gloo's own connectFullMesh(), making them ends at the
/// timeout, or as soon as a rank is known to be lost.
class Mesh final : public gloo::Context {
 public:
  /// Listens for each peer.
  Mesh(const lockstep_setup& setup, const lockstep_group& group, int bcube_base);
  ~Mesh() override;

  /// Collective.
  void connect(lockstep_store& store);
  /// From any thread: ends this rank's waits, and fails its peers' calls.
  void interrupt(const std::string& reason);

 private:
  std::vector<std::vector<char>> swap_addresses(lockstep_store& store);

  std::optional<Metronome> metronome_;
  std::optional<Timekeeper> timekeeper_;
};

}  // namespace lockstep::plugins::gloo_plugin
