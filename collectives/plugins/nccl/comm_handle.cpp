#include "comm_handle.hpp"

#include <utility>

#include "background.hpp"
#include "bootstrap.hpp"

namespace lockstep::plugins::nccl {
namespace {

/// NCCL_SHRINK_ABORT, which an older header lacks.
constexpr int shrink_after_abort = 1;
/// NCCL_WIN_COLL_SYMMETRIC, likewise.
constexpr int symmetric_window = 1;
/// Without ncclCommRevoke, a failed communicator's kernel spins until the shrink, and a cudaFree in the
/// program waits for that kernel. So one that is not shrunk by then is aborted.
constexpr Seconds longest_hold{2};
/// A launch that takes longer is connecting to a peer, and only an abort ends it.
constexpr Seconds usual_launch{0.1};
/// An abort ends the launch first, and may then block on other things.
constexpr Seconds longest_stop{5};

ncclConfig_t non_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

std::uint64_t next_number() {
  static std::atomic<std::uint64_t> made = 0;
  return ++made;
}

}  // namespace

CommHandle::CommHandle(Gpu& device, const lockstep_setup& setup)
    : gpu(device), timeout(setup.timeout), number(next_number()), is_elastic_(setup.is_elastic != 0) {}

void CommHandle::create(const ncclUniqueId& id, int rank, int size, lockstep_store* store) {
  const Lock held = lock_comm();
  ncclConfig_t config = non_blocking();
  check(api().init_rank(&comm_, size, id, rank, &config), "ncclCommInitRankConfig");
  settle(held, "NCCL's start-up", store);
  awaits_shrink_ = is_elastic_ && api().shrink != nullptr;
}

void CommHandle::borrow(ncclComm_t comm) {
  const Lock held = lock_comm();
  is_borrowed_ = true;
  comm_ = comm;
}

void CommHandle::split(int color, int key, CommHandle* child) {
  const Lock held = lock_comm();
  ncclConfig_t config = non_blocking();
  check(api().split(comm_, child != nullptr ? color : NCCL_SPLIT_NOCOLOR, key, child_.get(), &config),
        "ncclCommSplit");
  if (child != nullptr && is_elastic_) {
    child->is_elastic_ = true;
    const std::scoped_lock lock(dependents_mutex_);
    std::erase_if(dependents_, [](const std::weak_ptr<CommHandle>& each) { return each.expired(); });
    dependents_.push_back(child->weak_from_this());
  }
  adopt_child(held, child, "ncclCommSplit", nullptr);
}

void CommHandle::shrink(std::vector<int> excluded, CommHandle& child, lockstep_store* store) {
  Wait wait(timeout, "stopping the failed communicator");
  Lock held(mutex_, std::defer_lock);
  while (awaits_shrink_ && !held.try_lock()) wait.pause();
  if (!held || !awaits_shrink_)
    throw Failure(LOCKSTEP_ABORTED, "the communicator was aborted before it could shrink");
  revoke_once(held);
  // Whatever comes of this, the parent is aborted next.
  awaits_shrink_ = false;
  shrink_settled_.notify_all();

  if (is_revoked_) settle(held, "ncclCommRevoke", store);
  const ncclResult_t state = comm_state(comm_);
  check(state, "the communicator to shrink");
  // NCCL would refuse: a call that waits to connect to the lost rank is still in progress.
  if (state == ncclInProgress) throw Failure(LOCKSTEP_ABORTED, "the communicator is too busy to shrink");
  ncclConfig_t config = non_blocking();
  check(api().shrink(comm_, excluded.data(), static_cast<int>(excluded.size()), child_.get(), &config,
                     is_revoked_ ? 0 : shrink_after_abort),
        "ncclCommShrink");
  adopt_child(held, &child, "ncclCommShrink", store);
  child.awaits_shrink_ = true;
}

void CommHandle::adopt_child(const Lock& held, CommHandle* child, const char* what, lockstep_store* store) {
  // Both calls may return success at once. It is the parent that is in progress, and the child comes last.
  settle(held, what, store);
  if (child == nullptr) return;
  const std::atomic_ref<ncclComm_t> made(*child_);
  for (Wait wait(timeout, what); made.load() == nullptr;) wait.pause();
  const Lock childs = child->lock_comm();
  child->comm_ = made.exchange(nullptr);
  child->settle(childs, what, store);
}

void CommHandle::throw_if_failed() const {
  if (has_failed()) throw Failure(LOCKSTEP_ABORTED, "the communicator has been aborted");
}

CommHandle::Lock CommHandle::acquire(std::mutex& mutex) {
  Wait wait(timeout, "another thread's call");
  Lock held(mutex, std::try_to_lock);
  // Last with the lock held, since an abort may have had it before.
  for (throw_if_failed(); !held; throw_if_failed()) {
    if (!held.try_lock()) wait.pause();
  }
  return held;
}

CommHandle::Lock CommHandle::lock_comm() { return acquire(mutex_); }

void CommHandle::settle(const Lock& held, const char* what, lockstep_store* store) {
  for (Wait wait(timeout, what);;) {
    const ncclResult_t state = comm_state(comm_);
    if (state != ncclInProgress) {
      check(state, what);
      return finish_job(held);
    }
    try {
      store != nullptr ? require_whole(store) : throw_if_failed();
      wait.pause();
    } catch (const Failure&) {
      // From another thread, 2.18 would free the communicator without waiting for this call's job.
      if (api().version < 21900 && !is_borrowed_) abort_now(held);
      throw;
    }
  }
}

// Up to 2.25 a call's job lives in its thread's state, which only the next call on the same communicator
// clears. A call on another communicator in between would crash.
void CommHandle::finish_job(const Lock& /*held*/) {
  int size = 0;
  if (api().version < 22600) check(api().size_of(comm_, &size), "ncclCommCount");
}

void CommHandle::settle_launch(Lock& held) {
  try {
    settle(held, "NCCL's launch");
  } catch (const Failure&) {
    await_end_of_launch(held);
    throw;
  }
}

void CommHandle::await_end_of_launch(Lock& held) {
  const auto start = RunningClock::now();
  for (Seconds waited(0); waited < longest_stop; waited = RunningClock::now() - start) {
    if (held || held.try_lock()) {
      ncclResult_t state = ncclSuccess;
      if (comm_ != nullptr && !is_revoked_) api().state(comm_, &state);
      if (state != ncclInProgress) return;
      if (waited > usual_launch) {
        held.unlock();
        abort();
      }
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void CommHandle::check_health() {
  const Lock held = lock_comm();
  check(comm_state(comm_), "NCCL");
}

void* CommHandle::register_buffer(const void* data, std::size_t bytes) {
  if (api().register_buffer == nullptr) return nullptr;
  const Lock held = lock_comm();
  void* handle = nullptr;
  const ncclResult_t result = api().register_buffer(comm_, const_cast<void*>(data), bytes, &handle);
  // It is only a hint, and some versions take no memory but ncclMemAlloc's.
  if (result == ncclInvalidArgument) return nullptr;
  check(result, "ncclCommRegister");
  // NCCL counts the registrations of one buffer, under one handle.
  if (handle != nullptr) registrations_.insert(handle);
  return handle;
}

void CommHandle::deregister_buffer(void* handle) {
  const Lock held = lock_comm();
  registrations_.erase(registrations_.find(handle));
  check(api().deregister_buffer(comm_, handle), "ncclCommDeregister");
}

void* CommHandle::allocate_buffer(std::size_t bytes, bool is_symmetric) {
  if (is_symmetric && api().register_window == nullptr)
    throw Failure(LOCKSTEP_UNSUPPORTED, "NCCL has symmetric windows from 2.27 on");
  if (api().allocate == nullptr) return nullptr;
  const Lock held = lock_comm();
  void* data = nullptr;
  check(api().allocate(&data, bytes), "ncclMemAlloc");
  // NCCL's own thread may write the window, so it gets a place that lasts.
  BufferHandles& handles = buffers_[data];
  if (is_symmetric) {
    check(api().register_window(comm_, data, bytes, &handles.window, symmetric_window),
          "ncclCommWindowRegister");
    settle(held, "ncclCommWindowRegister");
  } else {
    check(api().register_buffer(comm_, data, bytes, &handles.registration), "ncclCommRegister");
  }
  return data;
}

void CommHandle::free_buffer(void* data) {
  const Lock held = lock_comm();
  const BufferHandles handles = buffers_.extract(data).mapped();
  if (handles.window != nullptr)
    check(api().deregister_window(comm_, handles.window), "ncclCommWindowDeregister");
  if (handles.registration != nullptr)
    check(api().deregister_buffer(comm_, handles.registration), "ncclCommDeregister");
  check(api().free(data), "ncclMemFree");
}

void CommHandle::abort() noexcept {
  if (failed_.exchange(true)) return;
  gpu.order.forget(number);
  {
    const std::scoped_lock lock(dependents_mutex_);
    for (const std::weak_ptr<CommHandle>& each : dependents_) {
      if (const auto dependent = each.lock()) dependent->abort();
    }
  }
  if (is_borrowed_) return;
  const auto work = [self = shared_from_this()] {
    const CurrentGpu current(self->gpu);
    // Whoever has it sees the flag at its next poll.
    Lock held(self->mutex_);
    self->hold_for_shrink(held);
    self->abort_now(held);
  };
  run_in_background(work, Seconds(0), Seconds(0));
}

bool CommHandle::is_settled(const Lock& /*held*/) const {
  ncclResult_t state = ncclInProgress;
  return api().state(comm_, &state) == ncclSuccess && state == ncclSuccess;
}

void CommHandle::revoke_once(const Lock& held) {
  // Over a call that is in progress or has failed, ncclCommRevoke frees that call's job but keeps using it.
  if (api().revoke == nullptr || is_revoked_ || !is_settled(held)) return;
  is_revoked_ = true;
  // It can return an error that has just come, though it has stopped the kernels; the shrink meets that too.
  api().revoke(comm_, 0);
}

void CommHandle::hold_for_shrink(Lock& held) {
  if (!awaits_shrink_) return;
  revoke_once(held);
  // NCCL would refuse to shrink it, so its kernels need not be left to spin.
  if (!is_revoked_ && !is_settled(held)) awaits_shrink_ = false;
  // release() changes the flag without the lock, so its notice can be missed.
  const auto give_up = RunningClock::now() + std::min(longest_hold, timeout / 2);
  while (awaits_shrink_ && (is_revoked_ || RunningClock::now() < give_up)) {
    shrink_settled_.wait_for(held, Seconds(0.1));
  }
  awaits_shrink_ = false;
}

void CommHandle::abort_now(const Lock& /*held*/) {
  if (comm_ != nullptr) api().abort(std::exchange(comm_, nullptr));
  // What a split or a shrink that failed has left.
  if (*child_ != nullptr) api().abort(std::exchange(*child_, nullptr));
}

void CommHandle::release() noexcept {
  awaits_shrink_ = false;
  shrink_settled_.notify_all();
  if (!is_borrowed_) return;
  if (has_failed()) {
    // Its owner may have aborted it, or may not have yet, so that a split still has this to write to.
    static_cast<void>(child_.release());
    return;
  }
  for (void* handle : registrations_) api().deregister_buffer(comm_, handle);
}

void CommHandle::close() {
  if (is_borrowed_) return;
  const Lock held(mutex_);
  if (comm_ == nullptr || has_failed()) return abort_now(held);
  try {
    // An abort would drop what has been sent but not yet received.
    check(api().finalize(comm_), "ncclCommFinalize");
    settle(held, "ncclCommFinalize");
  } catch (const Failure&) {
    return abort_now(held);
  }
  api().destroy(std::exchange(comm_, nullptr));
}

}  // namespace lockstep::plugins::nccl
