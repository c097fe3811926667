// The job, as a launcher describes it to an agent.
#pragma once

#include "launch/messages/connection.hpp"
#include "launch/process/environment.hpp"

namespace lockstep::launch {

struct Orders {
  [[nodiscard]] Message message() const;
  static Orders from(const Message& message);

  std::vector<std::string> command;
  /// The launcher's own program and working folder.
  std::string program;
  std::string folder;
  /// For every rank. The defaults give way to what the agent's own environment sets.
  Variables variables;
  Variables defaults;
  std::string rank_variable;
  std::string gather;
  bool pin = false;
  /// Whether the ranks' output ends on a terminal.
  bool terminal = false;
  /// How long either side may be silent.
  Seconds patience{};
  /// Whether the ranks go on if the launcher is lost.
  bool outlives = false;
  /// Whether a vendor's launcher starts them.
  bool has_vendor = false;
};

}  // namespace lockstep::launch
