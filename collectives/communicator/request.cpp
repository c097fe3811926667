#include "collectives/communicator/access.hpp"
#include "collectives/communicator/guarded_engine.hpp"
#include "collectives/communicator/operation.hpp"

namespace lockstep {

Request& Request::operator=(Request&& other) noexcept {
  if (operation_ && this != &other) operation_->await();
  if (this != &other) operation_ = std::move(other.operation_);
  return *this;
}

Request::~Request() {
  if (operation_) operation_->await();
}

void Request::wait() {
  if (!operation_) return;
  if (!operation_->is_in_owning_process() && !operation_->is_done()) detail::refuse_forked_child();
  operation_->await();
  operation_->rethrow();
  operation_.reset();
}

bool Request::done() const noexcept { return !operation_ || operation_->is_done(); }

Request detail::Access::request(std::shared_ptr<Operation> operation) {
  Request request;
  request.operation_ = std::move(operation);
  return request;
}

}  // namespace lockstep
