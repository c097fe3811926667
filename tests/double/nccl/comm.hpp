// A communicator's life as NCCL's source has it: each call on a non-blocking one is a job on a thread of its
// own, a kernel that has lost a peer spins until an abort, and an abort waits for kernels, graphs and the
// GPU.
#pragma once

#include <map>
#include <thread>

#include "tests/double/cuda/streams.hpp"
#include "tests/double/nccl/operation.hpp"

namespace lockstep::doubles {

/// An NCCL communicator. It stays in memory for ever, so that a use after its end is seen.
class Comm {
 public:
  /// Holds a call to the rules: the communicator is alive, and no other thread is inside a call on it.
  class CallGuard {
   public:
    enum class When { idle, at_any_time };

    CallGuard(ncclComm_t handle, const char* function, When when = When::idle);
    CallGuard(const CallGuard&) = delete;
    ~CallGuard();
    Comm* operator->() const { return &comm_; }

   private:
    Comm& comm_;
    bool is_outermost_;
  };

  static ncclResult_t create(ncclComm_t* made, RankInfo info, const std::string& name, bool blocks);
  ncclResult_t split(int color, int key, ncclComm_t* made, bool blocks);
  ncclResult_t shrink(const std::vector<int>& excluded, ncclComm_t* made, bool blocks, bool aborts_first);
  ncclResult_t launch(std::vector<Operation> group, Stream& stream);
  ncclResult_t revoke();
  ncclResult_t finalize();
  ncclResult_t destroy();
  ncclResult_t abort();
  [[nodiscard]] ncclResult_t state() const;
  void note(const std::string& event) const;

  const RankInfo rank_info;
  std::map<int, std::uint64_t> scales;
  std::map<void*, int> registrations;

 private:
  Comm(RankInfo info, std::string name, bool blocks);
  ncclResult_t start_job(std::function<ncclResult_t()> job);
  void join_job();
  ncclResult_t connect(const std::atomic<bool>& stop);
  ncclResult_t make_child(ncclComm_t* made, RankInfo info, const std::string& name_suffix, bool blocks);
  void run_kernel(const std::vector<Operation>& group);
  void await_kernels() const;
  void await_graphs() const;
  void end();

  std::string name_;
  bool blocks_;
  Mesh mesh_;
  std::thread job_;
  std::thread::id job_starter_;
  std::atomic<ncclResult_t> job_result_ = ncclSuccess;
  /// Of the network, which is found while a kernel runs.
  std::atomic<ncclResult_t> proxy_result_ = ncclSuccess;
  std::atomic<bool> stop_ = false;
  std::atomic<std::thread::id> calling_thread_;
  /// Kernels run one at a time, in the order of their launch.
  std::mutex kernel_mutex_;
  Mark last_kernel_ = std::make_shared<std::atomic<bool>>(true);
  std::shared_ptr<int> held_by_graphs_ = std::make_shared<int>();
  int children_ = 0;
  bool has_launched_ = false;
  bool is_revoked_ = false;
  bool is_finalized_ = false;
  std::atomic<bool> has_ended_ = false;
};

}  // namespace lockstep::doubles
