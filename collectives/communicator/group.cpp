#include "collectives/communicator/group.hpp"

#include <algorithm>

#include "collectives/stores/scoped_store.hpp"
#include "lib/device/stream.hpp"
#include "lib/fail.hpp"

namespace lockstep::detail {
namespace {

bool has_elements(const Call& call) {
  const auto any = [](std::span<const std::size_t> counts) {
    return std::any_of(counts.begin(), counts.end(), [](std::size_t count) { return count != 0; });
  };
  return call.count != 0 || call.receive_count != 0 || any(call.in_counts) || any(call.out_counts);
}

}  // namespace

Group::Group(std::unique_ptr<Engine> engine, Membership membership, bool threads,
             GuardedEngine::FailureListener listener)
    : membership_{engine->rank(), engine->size(), std::move(membership.store), std::move(membership.prefix),
                  std::move(membership.is_broken)},
      info_(engine->info()),
      threads_(threads),
      engine_(std::move(engine), std::move(listener)) {}

void Group::admit(const Call& call) const {
  engine_.throw_if_poisoned();
  const std::string objection = call.memory == Memory::device && !info_.takes_device_buffers
                                    ? "it takes no device buffers; copy them to the host, or use nccl"
                                    : engine_.inner().objection(call);
  if (!objection.empty())
    fail(ErrorCode::unsupported, "method '{}' cannot make this {}: {}", info_.method,
         name_of(call.collective), objection);
  // A library with no GPU of its own, such as MPI, knows nothing of streams.
  if (call.memory == Memory::device && !info_.device)
    device::Stream(device::Gpu(std::nullopt), nullptr, default_timeout).wait();
}

std::shared_ptr<Operation> Group::start(const Call& call) {
  admit(call);
  if (!threads_) fail(ErrorCode::unsupported, "async() needs a thread, and Options::threads is false");
  require_none_held();
  if (!progress_) progress_.emplace(engine_);
  std::shared_ptr<Operation> operation = progress_->submit(call);
  if (info_.begins_in_order) operation->await_beginning();
  return operation;
}

void Group::await(Operation& operation) {
  try {
    while (has_interrupt_check() && !operation.await_for(RunningClock::nap)) throw_if_interrupted();
  } catch (const Error& error) {
    engine_.poison(error);
  }
  operation.await();
  operation.rethrow();
}

void Group::reject(const std::string& reason) {
  // As for bad arguments: the peers are already waiting for this call.
  const Error error(ErrorCode::invalid_argument, reason);
  engine_.poison(error);
  engine_.throw_if_poisoned();
  throw Error(error);
}

void Group::require_none_held() {
  if (holding_for_) reject("inside group(), a communicator takes only calls on that group's stream");
}

void Group::enqueue(std::span<const Call> calls, void* stream) {
  for (const Call& call : calls) {
    admit(call);
    if (call.memory == Memory::host && has_elements(call) && info_.device) {
      reject(fmt::format("{}: a call on a stream takes device buffers", name_of(call.collective)));
    }
  }
  if (holding_for_ != stream) return launch(calls, stream);
  const auto keep = [this](std::span<const std::size_t> counts) {
    return counts.empty() ? counts : held_counts_.emplace_back(counts.begin(), counts.end());
  };
  for (Call call : calls) {
    call.in_counts = keep(call.in_counts);
    call.out_counts = keep(call.out_counts);
    held_.push_back(call);
  }
}

void Group::enqueue_together(const std::function<void()>& make_calls, void* stream) {
  if (holding_for_ == stream) return make_calls();
  require_none_held();
  held_.clear();
  held_counts_.clear();
  holding_for_ = stream;
  try {
    make_calls();
  } catch (...) {
    holding_for_.reset();
    throw;
  }
  holding_for_.reset();
  if (!held_.empty()) launch(held_, stream);
}

// A stream's meaning and its capture may belong to the caller's thread, so these never move to ours.
void Group::launch(std::span<const Call> calls, void* stream) {
  require_none_held();
  if (progress_) progress_->drain();
  engine_.use([&](Engine& engine) { engine.enqueue(calls, stream); });
}

void Group::synchronize(void* stream) {
  if (!engine_.is_in_owning_process()) refuse_forked_child();
  require_none_held();
  if (progress_) progress_->drain();
  engine_.use([&](Engine& engine) { engine.synchronize(stream); });
}

std::shared_ptr<void> Group::register_buffer(ConstBuffer buffer) {
  std::shared_ptr<void> handle;
  if (buffer.memory() == Memory::host || buffer.count() == 0) return handle;
  in_turn([&](Engine& engine) { handle = engine.register_buffer(buffer.data(), buffer.bytes()); });
  return handle;
}

std::shared_ptr<void> Group::allocate_buffer(std::size_t bytes, bool is_symmetric) {
  std::shared_ptr<void> memory;
  in_turn([&](Engine& engine) { memory = engine.allocate_buffer(bytes, is_symmetric); });
  return memory;
}

std::unique_ptr<Group> Group::split(int color, int key) {
  struct SplitRequest {
    std::int32_t color = 0;
    std::int32_t key = 0;
  };
  // A sum stands in for an all_gather, which not every method has.
  std::vector<SplitRequest> requests(static_cast<std::size_t>(size()));
  requests[static_cast<std::size_t>(rank())] = {color, key};
  auto* bytes = reinterpret_cast<std::byte*>(requests.data());
  run({.collective = Collective::all_reduce,
       .type = DataType::int32,
       .in = bytes,
       .out = bytes,
       .count = 2 * requests.size()});

  Membership child{0, 0, membership_.store,
                   fmt::format("{}split{}/{}/", membership_.prefix, ++splits_, color), membership_.is_broken};
  for (int peer = 0; peer < size(); ++peer) {
    const SplitRequest& request = requests[static_cast<std::size_t>(peer)];
    if (request.color != color) continue;
    ++child.size;
    if (std::pair(request.key, peer) < std::pair(key, rank())) ++child.rank;
  }
  std::unique_ptr<Engine> child_engine;
  Membership scoped = child;
  const auto keys = child.store ? std::make_shared<ScopedStore>(child.store) : nullptr;
  scoped.store = keys;
  in_turn([&](Engine& engine) {
    child_engine = engine.split(color, scoped);
    if (!child_engine || !keys || !keys->was_used()) return;
    // After this sum, no rank still needs another's keys in order to join.
    SplitRequest nothing;
    auto* word = reinterpret_cast<std::byte*>(&nothing);
    child_engine->run(
        {.collective = Collective::all_reduce, .type = DataType::int32, .in = word, .out = word, .count = 1});
    keys->mark_formed();
  });
  if (!child_engine) return nullptr;

  GuardedEngine::FailureListener listener;
  if (engine_.listener()) {
    // A child's ranks have other numbers, which would mislead whoever listens to the parent.
    listener = [parent = engine_.listener()](const Error& error) {
      parent(Error(error.code(), fmt::format("in a split communicator, {}", error.what())));
    };
  }
  return std::make_unique<Group>(std::move(child_engine), std::move(child), threads_, std::move(listener));
}

std::unique_ptr<Group> Group::shrink(const std::vector<int>& survivors, Membership next) {
  engine_.poison(Error(ErrorCode::aborted, "the group is shrinking"));
  progress_.reset();
  std::unique_ptr<Engine> engine = engine_.replaceable()->shrink(survivors, next);
  return std::make_unique<Group>(std::move(engine), std::move(next), threads_, nullptr);
}

std::shared_ptr<void> Group::allocate(std::size_t bytes) {
  std::shared_ptr<void> memory;
  in_turn([&](Engine& engine) { memory = engine.allocate(bytes); });
  return memory;
}

}  // namespace lockstep::detail
