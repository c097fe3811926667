#include "tests/double/nccl/comm.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "tests/double/cuda/devices.hpp"
#include "tests/double/nccl/log.hpp"
#include "tests/double/script.hpp"

namespace lockstep::doubles {
namespace {

/// The communicators that have a kernel running, to see whether two overlap.
struct RunningKernels {
  std::mutex mutex;
  std::set<const Comm*> owners;
};

/// From 2.19 to 2.25 a job stays in its thread's state until the next call on its communicator, other than
/// ncclCommGetAsyncError.
thread_local const Comm* unfinished_job = nullptr;

template <class Condition>
void wait_until(const Condition& holds) {
  while (!holds()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

ncclResult_t stall(const std::atomic<bool>& stop) {
  wait_until([&] { return stop.load(); });
  return ncclInternalError;
}

ncclResult_t warn(ncclResult_t result, const std::string& text) {
  log_warning(text);
  return result;
}

ncclComm_t handle_of(Comm* comm) { return reinterpret_cast<ncclComm_t>(comm); }

}  // namespace

Comm::CallGuard::CallGuard(ncclComm_t handle, const char* function, When when)
    : comm_(*reinterpret_cast<Comm*>(handle)) {
  const auto check = [function](bool holds, const char* rule) {
    if (!holds) violation(std::string(function) + rule);
  };
  check(handle != nullptr && !comm_.has_ended_, " needs a communicator that has not ended");
  const std::thread::id before = comm_.calling_thread_.exchange(std::this_thread::get_id());
  is_outermost_ = before == std::thread::id();
  check(is_outermost_ || before == std::this_thread::get_id(),
        " must not be called while another thread is inside a call");
  check(when == When::at_any_time || comm_.job_result_ != ncclInProgress,
        " must not be called while a call is in progress");
  if (when == When::idle && unfinished_job == &comm_) unfinished_job = nullptr;
}

Comm::CallGuard::~CallGuard() {
  if (is_outermost_) comm_.calling_thread_ = std::thread::id();
}

Comm::Comm(RankInfo info, std::string name, bool blocks)
    : rank_info(info),
      name_(std::move(name)),
      blocks_(variable("NCCL_COMM_BLOCKING", blocks ? "1" : "0") == "1"),
      mesh_(info.rank, info.size) {}

void Comm::note(const std::string& event) const {
  trace(event + " " + std::to_string(rank_info.rank) + "/" + std::to_string(rank_info.size));
}

ncclResult_t Comm::state() const { return job_result_ != ncclSuccess ? job_result_ : proxy_result_; }

void Comm::join_job() {
  if (job_.joinable()) job_.join();
}

ncclResult_t Comm::start_job(std::function<ncclResult_t()> job) {
  if (blocks_) return job();
  if (simulated_version() >= 21900 && simulated_version() < 22600) {
    const Comm* const last = std::exchange(unfinished_job, this);
    require(last == nullptr || last->stop_ || last->state() != ncclSuccess,
            "before 2.26, a thread's job must be finished by a call on its own communicator");
  }
  join_job();
  job_result_ = ncclInProgress;
  job_starter_ = std::this_thread::get_id();
  job_ = std::thread([this, work = std::move(job)] { job_result_ = work(); });
  return ncclInProgress;
}

ncclResult_t Comm::connect(const std::atomic<bool>& stop) {
  if (!mesh_.connect(name_, stop)) return ncclInternalError;
  const std::size_t own = std::hash<std::string>()(
      variable("NCCL_HOSTID") + variable("LOCKSTEP_DOUBLE_HOST") + bus_id(rank_info.device));
  std::set<std::string> gpus;
  for (const Incoming& each : mesh_.gather(std::as_bytes(std::span(&own, 1)), stop))
    gpus.emplace(reinterpret_cast<const char*>(each.bytes.data()), each.bytes.size());
  if (gpus.empty()) return warn(ncclRemoteError, "Connection closed by remote peer");
  if (static_cast<int>(gpus.size()) == rank_info.size) return ncclSuccess;
  if (simulated_version() < 23000 || variable("NCCL_MULTI_RANK_GPU_ENABLE") != "1")
    return warn(ncclInvalidUsage, "Duplicate GPU detected");
  note("shared GPU");
  return ncclSuccess;
}

ncclResult_t Comm::create(ncclComm_t* made, RankInfo info, const std::string& name, bool blocks) {
  auto* comm = new Comm(info, name, blocks);
  *made = handle_of(comm);
  comm->note("init");
  log_start(comm, info);
  return comm->start_job([comm] {
    if (is_fault_due("stall_init", comm->rank_info.rank)) return stall(comm->stop_);
    if (is_fault_due("fail_init", comm->rank_info.rank)) return warn(ncclSystemError, "a scripted fault");
    return comm->connect(comm->stop_);
  });
}

ncclResult_t Comm::make_child(ncclComm_t* made, RankInfo info, const std::string& name_suffix, bool blocks) {
  auto* child = new Comm(info, std::to_string(std::hash<std::string>()(name_ + name_suffix)), blocks);
  const ncclResult_t result = child->connect(stop_);
  child->job_result_ = result;
  std::atomic_ref(*made).store(handle_of(child));
  return result;
}

ncclResult_t Comm::split(int color, int key, ncclComm_t* made, bool blocks) {
  if (state() != ncclSuccess) return state();
  note("split");
  *made = nullptr;
  const ncclResult_t result = start_job([=, this] {
    await_kernels();
    using SplitRequest = std::array<int, 2>;
    const SplitRequest own{color, key};
    const std::vector<Incoming> requests = mesh_.gather(std::as_bytes(std::span(own)), stop_);
    if (requests.empty()) return stall(stop_);
    RankInfo info{0, 0, rank_info.device};
    for (const Incoming& each : requests) {
      SplitRequest request{};
      std::memcpy(request.data(), each.bytes.data(), sizeof request);
      if (request[0] != color) continue;
      ++info.size;
      if (std::pair(request[1], each.peer) < std::pair(key, rank_info.rank)) ++info.rank;
    }
    const std::string name_suffix = "split" + std::to_string(++children_) + "/" + std::to_string(color);
    return color == NCCL_SPLIT_NOCOLOR ? ncclSuccess : make_child(made, info, name_suffix, blocks);
  });
  // As NCCL does, though the parent is in progress.
  return result == ncclInProgress ? ncclSuccess : result;
}

ncclResult_t Comm::shrink(const std::vector<int>& excluded, ncclComm_t* made, bool blocks,
                          bool aborts_first) {
  require(!excluded.empty() && std::count(excluded.begin(), excluded.end(), rank_info.rank) == 0,
          "ncclCommShrink must exclude a rank, and not its caller");
  if (aborts_first) {
    stop_ = true;
    await_kernels();
    stop_ = false;
  }
  require(*last_kernel_, "ncclCommShrink needs NCCL_SHRINK_ABORT while a kernel runs");
  if (state() != ncclSuccess) return state();
  note("shrink");
  *made = nullptr;
  const auto below =
      std::count_if(excluded.begin(), excluded.end(), [&](int rank) { return rank < rank_info.rank; });
  const RankInfo info{rank_info.rank - static_cast<int>(below),
                      rank_info.size - static_cast<int>(excluded.size()), rank_info.device};
  std::string name_suffix = "shrink";
  for (const int rank : excluded) name_suffix.append("/").append(std::to_string(rank));
  const ncclResult_t result = start_job([=, this] {
    return is_fault_due("fail_shrink", rank_info.rank) ? warn(ncclSystemError, "a scripted fault")
                                                       : make_child(made, info, name_suffix, blocks);
  });
  return result == ncclInProgress ? ncclSuccess : result;
}

ncclResult_t Comm::launch(std::vector<Operation> group, Stream& stream) {
  require(!is_revoked_ && !is_finalized_, "nothing may be launched after ncclCommRevoke or ncclCommFinalize");
  require(stream.device == rank_info.device, "a stream must be of the communicator's device");
  check_buffers(group, rank_info);
  if (state() != ncclSuccess) return state();
  if (is_fault_due("slow_on_gpu_" + std::to_string(rank_info.device), rank_info.rank))
    std::this_thread::sleep_for(std::chrono::microseconds(group.front().count * size_of(group.front().type)));
  // Before 2.24 it falls back to a ring.
  if (rank_info.size > 1 && simulated_version() >= 22400 && !std::ranges::all_of(group, has_algorithm))
    return start_job([] { return warn(ncclInvalidUsage, "No algorithm/protocol available"); });
  if (rank_info.size > 1 && rank_info.rank == 0) std::ranges::for_each(group, log_choice);
  if (!std::exchange(has_launched_, true) && rank_info.size > 1) log_connections(rank_info);
  Task kernel;
  if (stream.is_capturing()) {
    kernel = [this, group, held = held_by_graphs_] { run_kernel(group); };
  } else {
    const Mark own = std::make_shared<std::atomic<bool>>(false);
    kernel = [this, group, own, before = last_kernel_] {
      before->wait(false);
      run_kernel(group);
      *own = true;
      own->notify_all();
    };
    if (!is_fault_due("stall_launch", rank_info.rank)) {
      last_kernel_ = own;
    } else {
      kernel = nullptr;
    }
  }
  stream.reserve_launch();
  return start_job([this, kernel, &stream]() mutable {
    if (kernel) {
      if (is_fault_due("slow_launch", rank_info.rank))
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      stream.launch(std::exchange(kernel, nullptr));
      return ncclSuccess;
    }
    stall(stop_);
    stream.cancel_launch();
    return ncclInternalError;
  });
}

void Comm::run_kernel(const std::vector<Operation>& group) {
  const std::scoped_lock one_at_a_time(kernel_mutex_);
  auto& running = never_destroyed<RunningKernels>();
  {
    const std::scoped_lock lock(running.mutex);
    for (const Comm* other : running.owners) {
      if (other->rank_info.device == rank_info.device && !other->stop_ && !stop_) note("overlap");
    }
    running.owners.insert(this);
  }
  Mesh::Outcome outcome = Mesh::Outcome::stopped;
  if (is_fault_due("async_error", rank_info.rank)) {
    proxy_result_ = warn(ncclSystemError, "a scripted fault");
  } else if (!is_fault_due("stall_kernel", rank_info.rank)) {
    outcome = perform(group, rank_info, mesh_, stop_);
  }
  // Only a network tells of a peer's end.
  if (outcome == Mesh::Outcome::peer_closed && uses_sockets()) {
    proxy_result_ = warn(ncclRemoteError, "Connection closed by remote peer");
  }
  if (outcome == Mesh::Outcome::wrong_length) proxy_result_ = warn(ncclInvalidUsage, "message truncated");
  if (outcome != Mesh::Outcome::done) stall(stop_);
  const std::scoped_lock lock(running.mutex);
  running.owners.erase(this);
}

void Comm::await_kernels() const { last_kernel_->wait(false); }

void Comm::await_graphs() const {
  wait_until([this] { return held_by_graphs_.use_count() == 1; });
}

ncclResult_t Comm::revoke() {
  require(!std::exchange(is_revoked_, true) && !is_finalized_,
          "ncclCommRevoke must come once, and before ncclCommFinalize");
  note("revoke");
  stop_ = true;
  start_job([this] {
    await_kernels();
    // A graph's kernel is not among those.
    const std::scoped_lock lock(kernel_mutex_);
    mesh_.close();
    stop_ = false;
    return ncclSuccess;
  });
  return state();
}

ncclResult_t Comm::finalize() {
  require(!std::exchange(is_finalized_, true) && !is_revoked_,
          "ncclCommFinalize must come once, and not after ncclCommRevoke");
  if (state() != ncclSuccess) return state();
  return start_job([this] {
    if (is_fault_due("stall_finalize", rank_info.rank)) return stall(stop_);
    await_kernels();
    await_graphs();
    return ncclSuccess;
  });
}

ncclResult_t Comm::destroy() {
  require(blocks_ || is_finalized_ || is_revoked_,
          "ncclCommDestroy blocks unless ncclCommFinalize has finished");
  end();
  note("destroy");
  return ncclSuccess;
}

ncclResult_t Comm::abort() {
  require(simulated_version() >= 21900 || job_result_ != ncclInProgress ||
              job_starter_ == std::this_thread::get_id(),
          "before 2.19, only a call's own thread may abort it while it is in progress");
  note("abort");
  stop_ = true;
  if (is_fault_due("stall_abort", rank_info.rank)) wait_until([] { return false; });
  end();
  return ncclSuccess;
}

void Comm::end() {
  join_job();
  await_kernels();
  await_graphs();
  mesh_.close();
  // It frees device memory.
  Stream::synchronize_device(rank_info.device);
  has_ended_ = true;
}

}  // namespace lockstep::doubles
