#include "shared_communicator.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep::python {

bool CallInFlight::is_done() {
  const std::unique_lock lock(mutex, std::try_to_lock);
  return lock.owns_lock() && request.done();
}

Communicator& SharedCommunicator::get() const {
  if (comm_ == nullptr) refuse("this communicator is closed");
  return *comm_;
}

Communicator& SharedCommunicator::get_unused() const {
  if (is_in_use()) refuse("this communicator is already in a call; it takes one at a time");
  return get();
}

void SharedCommunicator::keep(std::shared_ptr<CallInFlight> call) {
  if (has_orphans_) {
    std::erase_if(in_flight_, [](const auto& held) { return held.use_count() == 1 && held->is_done(); });
    has_orphans_ = std::ranges::any_of(in_flight_, [](const auto& held) { return held.use_count() == 1; });
  }
  in_flight_.insert(std::move(call));
}

void SharedCommunicator::forget(const std::shared_ptr<CallInFlight>& call) {
  if (call->is_done()) {
    in_flight_.erase(call);
  } else {
    has_orphans_ = true;
  }
}

void SharedCommunicator::abort() {
  if (comm_ != nullptr) comm_->abort();
}

// Otherwise a script that raised while a call was in flight would not end before its timeout.
void SharedCommunicator::end_calls_in_flight() {
  if (!std::ranges::all_of(in_flight_, [](const auto& call) { return call->is_done(); })) abort();
  in_flight_.clear();
}

void SharedCommunicator::close() {
  if (is_in_use()) abort();
  // A signal handler has interrupted the call, which can only end after it.
  if (user_ == std::this_thread::get_id()) return;
  while (is_in_use()) {
    without_gil([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
  }
  end_calls_in_flight();
  comm_ = nullptr;
  std::optional<Communicator> closing = std::exchange(owned_, std::nullopt);
  without_gil([&] { closing.reset(); });
}

SharedRequest::SharedRequest(std::shared_ptr<SharedCommunicator> comm, std::shared_ptr<CallInFlight> call)
    : comm_(std::move(comm)), call_(std::move(call)) {
  comm_->keep(call_);
}

SharedRequest::~SharedRequest() {
  if (call_) comm_->forget(call_);
}

bool SharedRequest::wait(std::optional<double> timeout) {
  constexpr double slice = 0.05;
  for (double left = timeout.value_or(HUGE_VAL);; left -= slice) {
    bool has_finished = false;
    without_gil([&] {
      const std::scoped_lock lock(call_->mutex);
      has_finished = call_->request.wait_for(Seconds(left > 0 ? std::min(left, slice) : 0));
    });
    if (has_finished || !(left > slice)) return has_finished;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

std::optional<int> SharedRequest::sender() const {
  const std::scoped_lock lock(call_->mutex);
  return call_->request.done() && call_->data.sender >= 0 ? call_->data.sender : std::nullopt;
}

}  // namespace lockstep::python
