// The processes of a job, whether we start them or a vendor's launcher does.
#pragma once

#include <memory>

#include "collectives/methods/methods.hpp"
#include "launch/process/console.hpp"
#include "launch/process/process.hpp"
#include "launch/streams.hpp"

namespace lockstep::launch {

/// A rank ended, stopped or went on. `status` is waitpid's.
struct RankChange {
  int rank;
  int status;
};

/// Destroying it kills what is left.
class Crew {
 public:
  virtual ~Crew() = default;

  /// What to wait on, besides SIGCHLD.
  [[nodiscard]] virtual std::vector<pollfd> interests() const { return {}; }
  /// What happened since the last call. Never blocks.
  virtual std::vector<RankChange> changes() = 0;
  /// Empty while changes can still come; then why not, as a sentence.
  [[nodiscard]] virtual std::string collapse() const { return {}; }
  /// How long the other ranks get to notice a failure and say so, before they are ended.
  [[nodiscard]] virtual Seconds grace() const = 0;

  /// Sends SIGTERM to every rank's process group, stopped or not.
  virtual void terminate() = 0;
  [[nodiscard]] virtual bool any_running() const = 0;
};

/// Its ranks can be signalled one by one.
class SignalledCrew : public Crew {
 public:
  /// As Process::signal. Does nothing for a rank that is not running.
  virtual void signal(int rank, int number) = 0;
};

std::unique_ptr<Crew> start_directly(const std::vector<Process::Setup>& ranks, Streams& streams);

/// `shared` is for the launcher and all ranks, which have one command. What the launcher says is printed.
/// If `is_elastic`, the launcher is told to outlive a rank.
std::unique_ptr<SignalledCrew> start_through(const Availability& vendor,
                                             const std::vector<Process::Setup>& ranks,
                                             const Variables& shared, Console& console,
                                             bool is_elastic = false);

}  // namespace lockstep::launch
