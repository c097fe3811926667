#pragma once

#include "bench/timing/timer.hpp"
#include "launch/messages/encoding.hpp"
#include "lib/device/gpu.hpp"

namespace lockstep::bench {

/// Whether a launcher started this process as a rank.
bool has_launcher();

/// What a program may ask of its ranks beyond one communicator.
struct RankLayout {
  /// Given this rank's number, its group's. Each group gets a communicator of its own. By default there is
  /// one.
  std::function<int(int rank)> group_of;
  /// Whether barrier() counts in a figure, and so should use shared memory where it can.
  bool times_barriers = false;
};

/// The ranks of a benchmark program that someone else started: alone or under any launcher.
class ProgramRanks {
 public:
  struct RankInfo {
    std::string host;
    std::int64_t pid = 0;
    int group = 0;
    /// Of its GPU if the buffers are on one, and otherwise of its CPU.
    std::string model;
    std::vector<int> allowed_cpus;
    std::int64_t gpu = 0;
    std::string bus = "0000:00:00";
  };

  /// Collective. The environment fills the options that are left empty.
  explicit ProgramRanks(Options options, const RankLayout& layout = {});
  ProgramRanks(const ProgramRanks&) = delete;
  ProgramRanks& operator=(const ProgramRanks&) = delete;
  ~ProgramRanks();

  /// The communicator to time, which holds this rank's group.
  Communicator& comm() { return part_ ? *part_ : whole_; }
  Timer& timer() { return timer_; }
  /// Among the ranks of all groups, as in everything below.
  [[nodiscard]] int rank() const { return control_.rank(); }
  [[nodiscard]] const std::vector<RankInfo>& ranks() const { return ranks_; }
  [[nodiscard]] bool is_split() const { return part_.has_value(); }
  /// How many ranks each group has. Rank 0's comes first.
  [[nodiscard]] std::vector<int> group_sizes() const;
  /// How many ranks run on this rank's host.
  [[nodiscard]] int local_ranks() const;
  /// Whether they are more than the CPUs that they may use.
  [[nodiscard]] bool oversubscribed() const;

  /// Collective. Tells all ranks which GPU this one uses.
  void share_gpu(const device::Gpu& gpu);
  /// Collective. Times a benchmark, and gives every rank the figures of all.
  std::vector<Measurement> measure(Benchmark& benchmark, const Repetitions& repetitions,
                                   const std::string& position);
  /// Collective, and not through the communicator under test.
  template <class Message>
  std::vector<Message> all_gather(const Message& own) {
    std::vector<Message> messages;
    for (const std::string& encoded : all_gather_bytes(launch::encode(own)))
      messages.push_back(launch::decode<Message>(encoded));
    return messages;
  }
  /// Between the hosts' CPUs, as that of nccl-tests is.
  void barrier() { control_.barrier(); }
  /// Collective. A rank that exits with a failure ends the others, so rank 0 must first finish printing.
  void wait_for_all() { all_gather(true); }

 private:
  std::vector<std::string> all_gather_bytes(std::string own);
  Communicator join();
  std::optional<Communicator> join_group();

  Options options_;
  Watchdog watchdog_;
  /// Carries the figures, so that they do not pass through the communicator under test.
  Communicator control_;
  std::vector<RankInfo> ranks_;
  Communicator whole_;
  std::optional<Communicator> part_;
  Timer timer_;
};

}  // namespace lockstep::bench
