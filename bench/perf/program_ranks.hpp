// The ranks of a benchmark program that someone else started: alone or under any launcher.
#pragma once

#include "bench/timing/timer.hpp"
#include "lib/device/gpu.hpp"

namespace lockstep::bench {

/// Whether a launcher started this process as a rank.
bool has_launcher();

class World {
 public:
  struct Member {
    std::string host;
    std::int64_t pid = 0;
    /// Of its GPU if the buffers are on one, and otherwise of its CPU.
    std::string model;
    std::vector<std::int64_t> allowed_cpus;
    std::int64_t gpu = 0;
    std::string bus = "0000:00:00";
  };

  /// Collective. The environment fills the options that are left empty.
  explicit World(Options options);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  /// The communicator to time.
  Communicator& comm() { return comm_; }
  [[nodiscard]] const std::vector<Member>& members() const { return members_; }
  /// How many ranks run on this rank's host.
  [[nodiscard]] int local_ranks() const;
  /// Whether they are more than the CPUs that they may use.
  [[nodiscard]] bool oversubscribed() const;

  /// Collective. Tells all ranks which GPU this one uses.
  void introduce(const device::Gpu& gpu);
  /// Collective. Times a trial, and gives every rank the figures of all.
  std::vector<Measurement> measure(Trial& trial, const Repetitions& repetitions, const std::string& position);
  /// Collective. A rank that exits with a failure ends the others, so rank 0 must first finish printing.
  void wait_for_all();

 private:
  std::vector<Record> exchange(const Record& own);
  std::vector<Member> meet();
  Communicator join();

  Options options_;
  Watchdog watchdog_;
  /// Carries the figures, so that they do not pass through the communicator under test.
  Communicator control_;
  std::vector<Member> members_;
  Communicator comm_;
  Timer timer_;
};

}  // namespace lockstep::bench
