// What the harness may do with a Communicator, and programs outside may not.
#pragma once

#include <functional>

#include <lockstep/communicator.hpp>

#include "collectives/engines/engine.hpp"

namespace lockstep::detail {

struct Access {
  using Wrapper = std::function<std::unique_ptr<Engine>(std::unique_ptr<Engine>)>;

  /// As Communicator::from_environment(), which has the repairs on.
  static Communicator from_environment(Options options, Repairs repairs);
  /// Collective. The membership's prefix must be this group's alone.
  static Communicator create(const Membership& membership, const Options& options);
  /// Collective over `survivors`, which are ranks of `failed`, if its engine can shrink.
  static Communicator shrink(Communicator& failed, const std::vector<int>& survivors, const Membership& next);

  static const Engine& engine(const Communicator& comm);
  /// Puts another engine in front of its own. No call may be in flight.
  static void wrap(Communicator& comm, const Wrapper& wrapper);

  /// As abort(), with another error.
  static void poison(Communicator& comm, const Error& error);

  /// Makes a call whose arguments the caller vouches for.
  static void run(Communicator& comm, const Call& call);
  /// The same, for a call like one that the engine has already made, so it is not asked for objections.
  static void repeat(Communicator& comm, const Call& call);
  static Request start(Communicator& comm, const Call& call);
  /// As OnStream::group would launch them.
  static void enqueue(Communicator& comm, std::span<const Call> calls, void* stream);

  /// As Engine::allocate_buffer().
  static std::shared_ptr<void> allocate_buffer(Communicator& comm, std::size_t bytes, bool is_symmetric);

  static Request request(std::shared_ptr<Operation> operation);
};

}  // namespace lockstep::detail
