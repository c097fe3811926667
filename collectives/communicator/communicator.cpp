#include <lockstep/communicator.hpp>

#include "collectives/communicator/access.hpp"
#include "collectives/communicator/environment.hpp"
#include "collectives/communicator/group.hpp"
#include "collectives/methods/methods.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

using detail::Group;
using FailureListener = detail::GuardedEngine::FailureListener;

Group& existing(Group* group) {
  if (group == nullptr) refuse("this communicator has been moved from");
  return *group;
}

void check_timeout(const Options& options) {
  if (options.timeout && !(options.timeout->count() > 0)) {
    refuse("the timeout is {} s, but must be above 0", options.timeout->count());
  }
}

/// Each rank counts the communicators that it has built on a store, so the n-th of every rank share a prefix.
std::string next_prefix(Store& store, int rank) {
  const std::string key = fmt::format("built/{}", rank);
  std::string seen;
  while (true) {
    const std::int64_t number = to_integer(seen.substr(0, seen.find(' '))).value_or(0) + 1;
    // The nonce tells this swap from another that wanted the same number.
    const std::string claim = fmt::format("{} {}", number, random_nonce());
    seen = store.compare_and_swap(key, seen, claim);
    if (seen == claim) return fmt::format("group{}/", number);
  }
}

std::unique_ptr<Group> join(Membership membership, const Options& options, const FailureListener& listener,
                            Repairs repairs = Repairs::on) {
  check_timeout(options);
  if (membership.store) membership.prefix = next_prefix(*membership.store, membership.rank);
  try {
    std::unique_ptr<Engine> engine = make_engine(membership, options, repairs);
    return std::make_unique<Group>(std::move(engine), std::move(membership), options.threads, listener);
  } catch (const Error& error) {
    if (listener) listener(error);
    throw;
  }
}

Membership checked_membership(int rank, int size, std::shared_ptr<Store> store) {
  if (size < 1 || size > max_ranks) refuse("the size is {}, but must be from 1 to {}", size, max_ranks);
  if (rank < 0 || rank >= size) refuse("the rank is {}, but must be from 0 to {}", rank, size - 1);
  if (!store && size > 1) refuse("{} ranks need a store to meet in", size);
  return {rank, size, std::move(store)};
}

/// Lets the launcher name a job's first cause, and not a rank that failed because of it.
FailureListener launcher_listener(const Membership& membership) {
  if (!detail::is_under_our_launcher()) return nullptr;
  return [store = membership.store, key = fmt::format("failure/{}", membership.rank)](const Error& error) {
    try {
      store->compare_and_swap(key, "",
                              fmt::format("{} {} {}", name_of(error.code()), error.peer(), error.what()));
    } catch (const Error&) {
      // The launcher has gone; the caller still gets the error.
    }
  };
}

}  // namespace

Communicator::Communicator(std::unique_ptr<Group> group) : Operations(group.release()) {}

Communicator::Communicator(int rank, int size, std::shared_ptr<Store> store, const Options& options)
    : Communicator(join(checked_membership(rank, size, std::move(store)), options, nullptr)) {}

Communicator Communicator::from_environment(Options options) {
  return detail::Access::from_environment(std::move(options), Repairs::on);
}

Communicator Communicator::borrow_handle(const void* handle, std::size_t bytes, const Options& options) {
  check_timeout(options);
  return Communicator(
      std::make_unique<Group>(borrow_engine(handle, bytes, options), Membership{}, options.threads, nullptr));
}

Communicator::Communicator(Communicator&& other) noexcept
    : Operations(std::exchange(other.group_, nullptr)) {}

Communicator& Communicator::operator=(Communicator&& other) noexcept {
  Communicator taken(std::move(other));
  std::swap(group_, taken.group_);
  return *this;
}

// A forked child leaves its copy alone: it lacks the threads, and the connections are its parent's.
Communicator::~Communicator() {
  if (group_ != nullptr && group_->engine().is_in_owning_process()) delete group_;
}

int Communicator::rank() const { return existing(group_).rank(); }
int Communicator::size() const { return existing(group_).size(); }
const std::string& Communicator::method() const { return existing(group_).info().method; }
std::optional<int> Communicator::device() const { return existing(group_).info().device; }

void OnStream::group(const std::function<void()>& calls) {
  existing(group_).enqueue_together(calls, stream_.value_or(nullptr));
}

void OnStream::synchronize() { existing(group_).synchronize(stream_.value_or(nullptr)); }

Registration Communicator::register_buffer(ConstBuffer buffer) {
  Registration registration;
  registration.handle_ = existing(group_).register_buffer(buffer);
  return registration;
}

std::optional<Communicator> Communicator::split(int color, int key) {
  std::unique_ptr<Group> child = existing(group_).split(color, key);
  if (!child) return std::nullopt;
  return Communicator(std::move(child));
}

std::shared_ptr<void> Communicator::allocate_elements(std::size_t count, std::size_t element_size) {
  Group& group = existing(group_);
  if (count > (std::size_t{1} << 48)) {
    group.engine().poison(
        Error(ErrorCode::invalid_argument, fmt::format("allocate: no memory holds {} elements", count)));
  }
  return group.allocate(count * element_size);
}

void Communicator::set_timeout(std::chrono::duration<double> timeout) {
  check_timeout({.timeout = timeout});
  existing(group_).set_timeout(timeout);
}

void Communicator::abort() noexcept {
  if (group_ != nullptr) group_->engine().poison(Error(ErrorCode::aborted, "abort() was called"));
}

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

bool Request::wait_for(std::chrono::duration<double> span) {
  if (operation_ && operation_->is_in_owning_process() && !operation_->await_for(span)) return false;
  wait();
  return true;
}

bool Request::done() const noexcept { return !operation_ || operation_->is_done(); }

namespace detail {

Communicator Access::from_environment(Options options, Repairs repairs) {
  options = with_environment(std::move(options));
  check_timeout(options);
  const Membership membership =
      leaves_world_to_library(options) ? Membership() : membership_from_environment(options);
  Communicator comm(join(membership, options, launcher_listener(membership), repairs));
  if (!membership.store) refuse_false_solitude(comm.method(), comm.size());
  return comm;
}

Communicator Access::create(const Membership& membership, const Options& options) {
  check_timeout(options);
  return Communicator(
      std::make_unique<Group>(make_engine(membership, options), membership, options.threads, nullptr));
}

Communicator Access::shrink(Communicator& failed, const std::vector<int>& survivors, const Membership& next) {
  return Communicator(existing(failed.group_).shrink(survivors, next));
}

const Engine& Access::engine(const Communicator& comm) { return existing(comm.group_).engine().inner(); }

void Access::wrap(Communicator& comm, const Wrapper& wrapper) {
  std::unique_ptr<Engine>& engine = existing(comm.group_).engine().replaceable();
  engine = wrapper(std::move(engine));
}

void Access::poison(Communicator& comm, const Error& error) { existing(comm.group_).engine().poison(error); }

void Access::run(Communicator& comm, const Call& call) { existing(comm.group_).run(call); }

void Access::repeat(Communicator& comm, const Call& call) { existing(comm.group_).repeat(call); }

void Access::enqueue(Communicator& comm, std::span<const Call> calls, void* stream) {
  existing(comm.group_).enqueue(calls, stream);
}

std::shared_ptr<void> Access::allocate_buffer(Communicator& comm, std::size_t bytes, bool is_symmetric) {
  return existing(comm.group_).allocate_buffer(bytes, is_symmetric);
}

Request Access::request(std::shared_ptr<Operation> operation) {
  Request request;
  request.operation_ = std::move(operation);
  return request;
}

Request Access::start(Communicator& comm, const Call& call) {
  return request(existing(comm.group_).start(call));
}

}  // namespace detail
}  // namespace lockstep
