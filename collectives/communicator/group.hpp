#pragma once

#include "collectives/communicator/progress.hpp"
#include "lib/interrupt.hpp"

namespace lockstep::detail {

/// What a Communicator owns. It gives each call its turn on the engine.
class Group {
 public:
  Group(std::unique_ptr<Engine> engine, Membership membership, bool threads,
        GuardedEngine::FailureListener listener);

  [[nodiscard]] int rank() const { return membership_.rank; }
  [[nodiscard]] int size() const { return membership_.size; }
  [[nodiscard]] const EngineInfo& info() const { return info_; }
  GuardedEngine& engine() { return engine_; }

  void run(const Call& call) {
    // A vendor's call cannot be interrupted on the thread that makes it.
    if (info_.is_plugin && threads_ && has_interrupt_check()) return await(*start(call));
    admit(call);
    repeat(call);
  }
  void repeat(const Call& call) {
    in_turn([&](Engine& engine) { engine.run(call); });
  }
  std::shared_ptr<Operation> start(const Call& call);

  /// Launches the calls as one, or holds them back inside enqueue_together().
  void enqueue(std::span<const Call> calls, void* stream);
  void enqueue_together(const std::function<void()>& make_calls, void* stream);
  void synchronize(void* stream);
  std::shared_ptr<void> register_buffer(ConstBuffer buffer);
  std::shared_ptr<void> allocate_buffer(std::size_t bytes, bool is_symmetric);

  /// Null for a negative colour.
  std::unique_ptr<Group> split(int color, int key);
  /// Aborts this group, and makes another of the survivors.
  std::unique_ptr<Group> shrink(const std::vector<int>& survivors, Membership next);
  std::shared_ptr<void> allocate(std::size_t bytes);
  void set_timeout(Seconds timeout) {
    in_turn([&](Engine& engine) { engine.set_timeout(timeout); });
  }

 private:
  /// Throws `unsupported` if the engine cannot make the call.
  void admit(const Call& call) const;
  /// Calls that are held back would be overtaken by any other.
  void require_none_held();
  [[noreturn]] void reject(const std::string& reason);
  void launch(std::span<const Call> calls, void* stream);

  /// On the caller's thread, unless asynchronous calls are ahead of it.
  template <class Work>
  void in_turn(const Work& work) {
    if (holding_for_) require_none_held();
    if (!progress_ || !progress_->is_busy() || !engine_.is_in_owning_process()) return engine_.use(work);
    await(*progress_->submit(std::function<void()>([&] { engine_.use(work); })));
  }
  /// Throws the operation's error.
  void await(Operation& operation);

  Membership membership_;
  /// A copy, so that it outlasts an engine which the harness replaces.
  EngineInfo info_;
  bool threads_;
  int splits_ = 0;
  /// The stream whose calls are being held back, those calls, and copies of their counts.
  std::optional<void*> holding_for_;
  std::vector<Call> held_;
  std::vector<std::vector<std::size_t>> held_counts_;
  GuardedEngine engine_;
  /// Started by the first asynchronous call.
  std::optional<Progress> progress_;
};

}  // namespace lockstep::detail
