#pragma once

#include "bench/timing/timer.hpp"
#include "lib/device/gpu.hpp"

namespace lockstep::bench {

/// Whether a launcher started this process as a rank.
bool has_launcher();

/// The ranks of a benchmark program that someone else started: alone or under any launcher.
class ProgramRanks {
 public:
  struct RankInfo {
    std::string host;
    std::int64_t pid = 0;
    /// Of its GPU if the buffers are on one, and otherwise of its CPU.
    std::string model;
    std::vector<int> allowed_cpus;
    std::int64_t gpu = 0;
    std::string bus = "0000:00:00";
  };

  /// Collective. The environment fills the options that are left empty.
  explicit ProgramRanks(Options options);
  ProgramRanks(const ProgramRanks&) = delete;
  ProgramRanks& operator=(const ProgramRanks&) = delete;
  ~ProgramRanks();

  /// The communicator to time.
  Communicator& comm() { return comm_; }
  [[nodiscard]] const std::vector<RankInfo>& ranks() const { return ranks_; }
  /// How many ranks run on this rank's host.
  [[nodiscard]] int local_ranks() const;
  /// Whether they are more than the CPUs that they may use.
  [[nodiscard]] bool oversubscribed() const;

  /// Collective. Tells all ranks which GPU this one uses.
  void share_gpu(const device::Gpu& gpu);
  /// Collective. Times a benchmark, and gives every rank the figures of all.
  std::vector<Measurement> measure(Benchmark& benchmark, const Repetitions& repetitions,
                                   const std::string& position);
  /// Collective. A rank that exits with a failure ends the others, so rank 0 must first finish printing.
  void wait_for_all();

 private:
  /// Collective, over the control communicator.
  template <class Message>
  std::vector<Message> all_gather(const Message& own);
  Communicator join();

  Options options_;
  Watchdog watchdog_;
  /// Carries the figures, so that they do not pass through the communicator under test.
  Communicator control_;
  std::vector<RankInfo> ranks_;
  Communicator comm_;
  Timer timer_;
};

}  // namespace lockstep::bench
