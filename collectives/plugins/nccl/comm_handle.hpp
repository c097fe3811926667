// An ncclComm_t and the rules for using it: one thread at a time, no call while the last is in progress, and
// an abort only when no thread is inside a call on it.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "gpu.hpp"
#include "wait.hpp"

namespace lockstep::plugins::nccl {

class CommHandle : public std::enable_shared_from_this<CommHandle> {
 public:
  /// The right to call NCCL on the communicator.
  using Lock = std::unique_lock<std::mutex>;

  /// One of the next four gives it its communicator. All but those that end it need `gpu` to be current.
  CommHandle(Gpu& device, const lockstep_setup& setup);

  void create(const ncclUniqueId& id, int rank, int size, lockstep_store* store);
  /// The caller's, which is never aborted or destroyed here.
  void borrow(ncclComm_t comm);
  /// Collective. `child` is null for a rank that gets none.
  void split(int color, int key, CommHandle* child);
  /// After abort(). Throws if NCCL cannot shrink this one.
  void shrink(std::vector<int> excluded, CommHandle& child, lockstep_store* store);

  /// Each of these throws once the communicator has failed.
  Lock lock_comm();
  /// Locks `mutex` in the same way.
  Lock acquire(std::mutex& mutex);
  [[nodiscard]] ncclComm_t comm(const Lock& /*held*/) const { return comm_; }
  /// Waits until the last call is no longer in progress. An abort ends the wait; or with a store, a lost
  /// rank.
  void settle(const Lock& held, const char* what, lockstep_store* store = nullptr);
  /// The same for a launch. If it throws, NCCL's thread has first let go of the stream, which the caller may
  /// then destroy; and `held` may have been unlocked.
  void settle_launch(Lock& held);
  /// Looks for an asynchronous error.
  void check_health();

  void* register_buffer(const void* data, std::size_t bytes);
  void deregister_buffer(void* handle);
  /// Registered memory that NVLS can use, or null before 2.19. A symmetric window is collective.
  void* allocate_buffer(std::size_t bytes, bool is_symmetric);
  void free_buffer(void* data);

  /// From any thread, and returns at once.
  void abort() noexcept;
  [[nodiscard]] bool has_failed() const { return failed_; }
  /// Ends its use, and any wait for a shrink. A borrowed communicator is not touched after this returns.
  void release() noexcept;
  /// After release(): finalizes and destroys it, or else aborts it. It may block for ever.
  void close();

  Gpu& gpu;
  const Seconds timeout;
  /// Unique in the process.
  const std::uint64_t number;

 private:
  void throw_if_failed() const;
  /// Waits for a split or a shrink, and hands its result to `child`.
  void adopt_child(const Lock& held, CommHandle* child, const char* what, lockstep_store* store);
  void finish_job(const Lock& held);
  void await_end_of_launch(Lock& held);
  /// No call is in progress, and none has failed.
  [[nodiscard]] bool is_settled(const Lock& held) const;
  void revoke_once(const Lock& held);
  void hold_for_shrink(Lock& held);
  void abort_now(const Lock& held);

  std::mutex mutex_;
  ncclComm_t comm_ = nullptr;
  /// NCCL's own thread writes a new communicator here, up to the moment when the parent has been aborted.
  std::unique_ptr<ncclComm_t> child_ = std::make_unique<ncclComm_t>();
  std::multiset<void*> registrations_;
  /// For each buffer of allocate_buffer(): its registration or its window, if NCCL gave one.
  struct BufferHandles {
    void* registration = nullptr;
    void* window = nullptr;
  };
  std::map<void*, BufferHandles> buffers_;
  bool is_borrowed_ = false;
  bool is_elastic_;
  bool is_revoked_ = false;
  /// Whether abort() should leave it whole for a while.
  std::atomic<bool> awaits_shrink_ = false;
  std::condition_variable shrink_settled_;
  std::atomic<bool> failed_ = false;
  /// In an elastic job only the first communicator hears of a death, and those split from it must fail too.
  std::vector<std::weak_ptr<CommHandle>> dependents_;
  std::mutex dependents_mutex_;
};

}  // namespace lockstep::plugins::nccl
