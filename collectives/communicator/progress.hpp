#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "collectives/communicator/guarded_engine.hpp"
#include "collectives/communicator/operation.hpp"

namespace lockstep::detail {

/// The thread that takes a communicator's asynchronous calls in order. While it has any, the engine is its.
class Progress {
 public:
  explicit Progress(GuardedEngine& engine);
  /// Waits for the calls that it has.
  ~Progress();

  [[nodiscard]] bool is_busy() const { return unfinished_ != 0; }
  /// Waits for the calls that it has.
  void drain() const;

  /// `work` is a Call or a task.
  template <class Work>
  std::shared_ptr<Operation> submit(const Work& work) {
    std::shared_ptr<Operation> operation = spare_operation();
    operation->prepare(work);
    enqueue(operation);
    return operation;
  }

 private:
  struct Begun {
    std::shared_ptr<Operation> operation;
    std::unique_ptr<Pending> pending;
  };
  /// Messages with the same peers and tag finish in order, so only the first of them needs a test. The key is
  /// those, or for any other call a number of its own.
  using LineKey = std::array<std::int64_t, 3>;

  std::shared_ptr<Operation> spare_operation();
  void enqueue(std::shared_ptr<Operation> operation);
  void serve();
  /// False when it is time to end.
  bool take(std::vector<std::shared_ptr<Operation>>& taken);
  void begin(std::shared_ptr<Operation> operation);
  void test_begun();
  /// True if it has finished.
  bool test(Begun& begun);
  void finish(Operation& operation, std::exception_ptr error);

  GuardedEngine& engine_;
  std::atomic<int> unfinished_ = 0;
  /// Reused once nobody else holds them, so that a steady stream of calls allocates nothing.
  std::vector<std::shared_ptr<Operation>> pool_;
  std::map<LineKey, std::deque<Begun>> begun_;
  std::int64_t collectives_begun_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<Operation>> queue_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace lockstep::detail
