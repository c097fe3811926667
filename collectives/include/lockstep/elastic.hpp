#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>

#include <lockstep/communicator.hpp>

namespace lockstep {

struct ElasticOptions {
  /// For each generation's communicator. The timeout also bounds the wait for a silent worker in a reset.
  Options communicator;
  /// Steps between commits. At 1 nothing is copied, but a step may change the state only after all of its
  /// communication has succeeded. Above 1 each commit takes a snapshot, and a reset goes back to one.
  int commit_interval = 1;
  /// Handles SIGTERM with leave() while run() runs.
  bool leave_on_sigterm = false;

  // The job's rules. The first to reach the store sets them, which under `lockstep run` is the launcher.
  /// The workers that the first generation waits for, until the timeout.
  int initial_ranks = 1;
  int min_ranks = 1;
  /// Further workers wait as spares. 0 for no limit.
  int max_ranks = 0;
  /// How long a job that is below its minimum waits for workers. A spare waits this and the timeout.
  std::chrono::duration<double> wait_for_minimum = std::chrono::seconds(60);
};

/// What a change of membership was, as one worker saw it.
struct Reset {
  /// From 1; the first is the job's start.
  std::int64_t generation = 0;
  int ranks_before = 0;
  int ranks_after = 0;
  /// The steps that the state now holds.
  std::int64_t steps = 0;
  /// When this worker noticed, had the new communicator, and had the state.
  std::chrono::steady_clock::time_point noticed, formed, synced;
};

/// A sequence of communicators, one per generation, over state that survives from each to the next.
/// One thread at a time may use it, except for leave().
class LOCKSTEP_API ElasticGroup {
 public:
  enum class Ending {
    finished,  ///< The job's body returned on every worker, and this one holds the final state.
    left,      ///< This worker left when asked, or was a spare. The job may go on.
    gave_up,   ///< Too few workers for too long, or too many resets. Whoever is_keeper() should save.
  };

  /// Joins the job that the launcher started, or makes one of a single worker if there is none.
  static ElasticGroup from_environment(ElasticOptions options = {});
  /// `worker` is any number from 0 up that no other worker of the job has had. A store serves one job.
  /// Number the first workers 0, 1, 2, ..., or a large job's start asks far more of the store.
  ElasticGroup(std::int64_t worker, std::shared_ptr<Store> store, const ElasticOptions& options = {});
  ElasticGroup(ElasticGroup&& other) noexcept;
  ElasticGroup& operator=(ElasticGroup&& other) noexcept;
  ~ElasticGroup();

  /// Registers state, before run() and in the same order and sizes on every worker. The memory stays the
  /// caller's, and must not move or be a SharedBuffer. The job starts from its first worker's values.
  /// A device buffer is read and written in the order of CUDA's legacy default stream. Name its GPU in
  /// Options::device.
  void add(const std::string& name, Buffer state);
  /// The same for one plain object, such as a counter or a std::mt19937.
  template <class T>
  requires std::is_trivially_copyable_v<T>
  void add_object(const std::string& name, T& object) {
    add(name, Buffer(&object, sizeof(T), DataType::uint8));
  }
  /// The same for state whose size or place changes. `save` gives it as bytes, and `load` replaces it with
  /// what some worker's `save` gave.
  void add(const std::string& name, std::function<std::string()> save,
           std::function<void(const std::string&)> load);

  /// Called on every worker at the start of each generation, after the state is in step.
  void on_reset(std::function<void(Communicator&, const Reset&)> callback);

  /// Calls `body` with each generation's communicator, until it returns. The body loops on from wherever the
  /// state stands, and lets every Error through. One that no reset can mend is thrown on. Only once.
  Ending run(const std::function<void(Communicator&)>& body);
  /// Ends a step of the body. At a commit it throws if workers are to join or leave.
  void commit();

  /// Makes this worker leave at its next commit. From any thread, or a signal handler.
  void leave() noexcept;
  /// Whether leave() or a SIGTERM has asked for that.
  [[nodiscard]] bool is_leaving() const noexcept;

  [[nodiscard]] std::int64_t generation() const;
  /// The steps that the state holds, whichever workers made them.
  [[nodiscard]] std::int64_t steps() const;
  /// After run(): whether this worker is the one that should save the state. At most one is.
  [[nodiscard]] bool is_keeper() const;

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace lockstep
