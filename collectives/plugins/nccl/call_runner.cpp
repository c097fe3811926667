#include "call_runner.hpp"

#include "background.hpp"
#include "log.hpp"

namespace lockstep::plugins::nccl {

CallRunner::CallRunner(Gpu& gpu, const lockstep_setup& setup, RankAndSize place, int capability)
    : comm_handle_(std::make_shared<CommHandle>(gpu, setup)), place_(place), capability_(capability) {
  ++gpu.order.communicators;
}

CallRunner::Owner CallRunner::make(Gpu& gpu, const lockstep_setup& setup, RankAndSize place, int capability) {
  Owner runner(new CallRunner(gpu, setup, place, capability));
  // The default stream must not wait for a kernel of ours that waits for a peer.
  check(driver().create_stream(&runner->stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  check(driver().allocate(&runner->barrier_words_, place.size * sizeof(std::int32_t)), "cuMemAlloc");
  return runner;
}

Transfer& CallRunner::start(const lockstep_call& call) {
  const std::size_t room = Transfer::room_for(call, place_);
  auto best = spare_.end();
  for (auto each = spare_.begin(); each != spare_.end(); ++each) {
    if (each->room() >= room && (best == spare_.end() || each->room() < best->room())) best = each;
  }
  begun_.splice(begun_.end(), spare_, best != spare_.end() ? best : spare_.emplace(spare_.end(), room));
  Transfer& transfer = begun_.back();
  const lockstep_call staged = transfer.stage(call, place_, stream_);
  const lockstep_call* const only = &staged;
  enqueue({&only, 1}, stream_);
  transfer.follow(stream_);
  return transfer;
}

bool CallRunner::test(Transfer& transfer) {
  const bool is_done = transfer.is_done();
  // Second, because an abort also ends a kernel, with whatever it had by then.
  comm_handle_->check_health();
  if (!is_done) return false;
  transfer.deliver();
  auto place = begun_.begin();
  while (&*place != &transfer) ++place;
  spare_.splice(spare_.begin(), begun_, place);
  return true;
}

void CallRunner::copy_inputs(CUstream stream) {
  input_copies_.clear();
  for (lockstep_call& call : batch_) {
    if (!needs_copy_of_input(call, place_)) continue;
    const std::size_t bytes = input_bytes(call, place_);
    CUdeviceptr& copy = input_copies_.emplace_back();
    check(driver().allocate_on(&copy, bytes, stream), "cuMemAllocAsync");
    check(driver().copy(copy, address_of(call.in), bytes, stream), "cuMemcpyAsync");
    call.in = pointer_to(copy);
  }
}

void CallRunner::enqueue(std::span<const lockstep_call* const> calls, CUstream stream) {
  if (stream == CU_STREAM_PER_THREAD) {
    throw Failure(LOCKSTEP_UNSUPPORTED,
                  "NCCL launches from a thread of its own, so cudaStreamPerThread would not be this "
                  "thread's; create a stream");
  }
  batch_.clear();
  for (const lockstep_call* call : calls) {
    batch_.push_back(*call);
    if (call->collective == LOCKSTEP_BARRIER) batch_.back().out = pointer_to(barrier_words_);
  }
  LaunchOrder& order = comm_handle_->gpu.order;
  const CommHandle::Lock in_order = comm_handle_->acquire(order.mutex);
  CommHandle::Lock held = comm_handle_->lock_comm();
  // Finds an error that has come since the last call, or a borrowed communicator that is still busy.
  comm_handle_->settle(held, "an earlier call");
  copy_inputs(stream);
  const bool is_chained = order.before(comm_handle_->number, stream);

  check(api().group_start(), "ncclGroupStart");
  try {
    for (const lockstep_call& call : batch_) issue(call, place_, comm_handle_->comm(held), stream);
  } catch (...) {
    // NCCL drops the calls of a group in which one failed, but the thread stays inside it until this.
    api().group_end();
    throw;
  }
  check(api().group_end(), "ncclGroupEnd");
  comm_handle_->settle_launch(held);

  if (is_chained) order.after(comm_handle_->number, stream);
  for (const CUdeviceptr copy : input_copies_) check(driver().free_on(copy, stream), "cuMemFreeAsync");
  if (refuses_fallback() && place_.rank == 0 && place_.size > 1) refuse_fallback();
}

// Only rank 0 logs NCCL's choice, and only for the five collectives that have algorithms.
void CallRunner::refuse_fallback() const {
  const std::set<std::string> used = take_logged_algorithms();
  const auto has_algorithm = [](const lockstep_call& call) {
    return call.collective <= LOCKSTEP_REDUCE_SCATTER && call.count > 0;
  };
  if (std::ranges::none_of(batch_, has_algorithm)) return;
  const std::string wanted = environment_value("NCCL_ALGO") + "/" + environment_value("NCCL_PROTO");
  const std::string refusal = "no algorithm/protocol available: ";
  if (used.empty()) throw Failure(LOCKSTEP_ABORTED, refusal + "NCCL's log does not say what it used");
  for (const std::string& one : used) {
    if (one != wanted) throw Failure(LOCKSTEP_ABORTED, refusal + "NCCL falls back to " + one);
  }
}

void CallRunner::synchronize(CUstream stream) {
  for (Wait wait(comm_handle_->timeout, "the stream's work");; wait.pause()) {
    const bool is_done = is_ready(driver().query_stream(stream));
    comm_handle_->check_health();
    if (is_done) return;
  }
}

void CallRunner::close() {
  const CurrentGpu current(comm_handle_->gpu);
  comm_handle_->close();
  // A borrowed communicator's kernel runs until its owner aborts it. Past the deadline, the memory is leaked.
  for (Wait wait(comm_handle_->timeout, "the last call");
       stream_ != nullptr && !is_ready(driver().query_stream(stream_));)
    wait.pause();
  spare_.splice(spare_.end(), begun_);
  for (Transfer& transfer : spare_) transfer.free();
  if (barrier_words_ != 0) driver().free(barrier_words_);
  if (stream_ != nullptr) driver().destroy_stream(stream_);
}

void CallRunner::Deleter::operator()(CallRunner* runner) const noexcept {
  CommHandle& comm_handle = runner->comm_handle();
  const bool has_failed = comm_handle.has_failed();
  --comm_handle.gpu.order.communicators;
  if (has_failed) comm_handle.gpu.order.forget(comm_handle.number);
  comm_handle.release();
  // An abort may be waiting for another communicator's kernel, and that one may be the next to end.
  const Seconds wait_limit = std::min(comm_handle.timeout / 2, Seconds(has_failed ? 1 : 5));
  const Seconds limit = has_failed ? 2 * wait_limit : comm_handle.timeout + wait_limit;
  run_in_background([runner] { std::unique_ptr<CallRunner>(runner)->close(); }, wait_limit, limit);
}

}  // namespace lockstep::plugins::nccl
