// A Communicator and its Requests, made safe for Python, whose objects any thread may use or drop at any
// time.
#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <unordered_set>

#include <lockstep/communicator.hpp>

#include "array.hpp"

namespace lockstep::python {

using Seconds = std::chrono::duration<double>;

/// What one call uses until it has finished.
struct CallData {
  Array in;
  Array out;
  /// The rank that a receive takes from.
  std::optional<int> sender;
};

struct CallInFlight {
  CallData data;
  /// Guards `request`, which threads wait for without the GIL.
  std::mutex mutex;
  Request request;

  bool is_done();
};

/// The GIL guards all of it.
class SharedCommunicator {
 public:
  explicit SharedCommunicator(Communicator&& owned) : owned_(std::move(owned)), comm_(&*owned_) {}
  /// For an elastic group's, which must be closed before that ends.
  explicit SharedCommunicator(Communicator* borrowed) : comm_(borrowed) {}
  SharedCommunicator(const SharedCommunicator&) = delete;
  SharedCommunicator& operator=(const SharedCommunicator&) = delete;
  ~SharedCommunicator() { end_calls_in_flight(); }

  /// For what a Communicator allows from any thread.
  [[nodiscard]] Communicator& get() const;
  /// For a call that returns at once.
  [[nodiscard]] Communicator& get_unused() const;

  /// For a call that waits. Other Python threads run meanwhile, but cannot call this communicator.
  template <class Work>
  void use(const Work& work) {
    Communicator& comm = get_unused();
    const InUse in_use(user_);
    without_gil([&] { work(comm); });
  }

  /// The call's arrays stay alive until it has finished, even if its Request does not.
  void keep(std::shared_ptr<CallInFlight> call);
  void forget(const std::shared_ptr<CallInFlight>& call);

  void abort();
  /// Aborts the calls that have not finished.
  void close();

 private:
  struct InUse {
    explicit InUse(std::thread::id& given) : user(given) { user = std::this_thread::get_id(); }
    InUse(const InUse&) = delete;
    InUse& operator=(const InUse&) = delete;
    ~InUse() { user = {}; }
    std::thread::id& user;
  };

  [[nodiscard]] bool is_in_use() const { return user_ != std::thread::id(); }
  void end_calls_in_flight();

  std::optional<Communicator> owned_;
  /// Null once closed.
  Communicator* comm_;
  /// The thread that is in use(), if one is.
  std::thread::id user_;
  std::unordered_set<std::shared_ptr<CallInFlight>> in_flight_;
  /// Whether some of those have lost their Request.
  bool has_orphans_ = false;
};

class SharedRequest {
 public:
  SharedRequest(std::shared_ptr<SharedCommunicator> comm, std::shared_ptr<CallInFlight> call);
  SharedRequest(SharedRequest&& other) noexcept = default;
  ~SharedRequest();

  /// False if the timeout, in seconds, passed first.
  bool wait(std::optional<double> timeout);
  [[nodiscard]] bool done() const { return call_->is_done(); }
  [[nodiscard]] std::optional<int> sender() const;

 private:
  std::shared_ptr<SharedCommunicator> comm_;
  std::shared_ptr<CallInFlight> call_;
};

}  // namespace lockstep::python
