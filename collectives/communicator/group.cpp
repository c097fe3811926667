#include "collectives/communicator/group.hpp"

#include "lib/fail.hpp"

namespace lockstep::detail {

Group::Group(std::unique_ptr<Engine> engine, Membership membership, bool threads,
             GuardedEngine::Listener listener)
    : membership_{engine->rank(), engine->size(), std::move(membership.store), std::move(membership.prefix),
                  std::move(membership.is_broken)},
      method_(engine->method()),
      threads_(threads),
      engine_(std::move(engine), std::move(listener)) {}

void Group::admit(const Call& call) const {
  engine_.throw_if_poisoned();
  const std::string objection = engine_.facts().objection(call);
  if (!objection.empty())
    fail(ErrorCode::unsupported, "method '{}' cannot make this {}: {}", method_, name_of(call.collective),
         objection);
}

std::shared_ptr<Operation> Group::start(const Call& call) {
  admit(call);
  if (!threads_) fail(ErrorCode::unsupported, "async() needs a thread, and Options::threads is false");
  if (!progress_) progress_.emplace(engine_);
  return progress_->submit(call);
}

std::unique_ptr<Group> Group::split(int color, int key) {
  struct Wish {
    std::int32_t color = 0;
    std::int32_t key = 0;
  };
  // A sum stands in for an all_gather, which not every method has.
  std::vector<Wish> wishes(static_cast<std::size_t>(size()));
  wishes[static_cast<std::size_t>(rank())] = {color, key};
  auto* bytes = reinterpret_cast<std::byte*>(wishes.data());
  run({.collective = Collective::all_reduce,
       .type = DataType::int32,
       .in = bytes,
       .out = bytes,
       .count = 2 * wishes.size()});

  Membership child{0, 0, membership_.store,
                   fmt::format("{}split{}/{}/", membership_.prefix, ++splits_, color), membership_.is_broken};
  for (int peer = 0; peer < size(); ++peer) {
    const Wish& wish = wishes[static_cast<std::size_t>(peer)];
    if (wish.color != color) continue;
    ++child.size;
    if (std::pair(wish.key, peer) < std::pair(key, rank())) ++child.rank;
  }
  std::unique_ptr<Engine> child_engine;
  in_turn([&](Engine& engine) { child_engine = engine.split(color, child); });
  if (!child_engine) return nullptr;

  GuardedEngine::Listener listener;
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
