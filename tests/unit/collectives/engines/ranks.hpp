// Ranks as threads of the test, which is quick and lets the sanitizers see both sides.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <thread>
#include <vector>

#include <lockstep/lockstep.hpp>

#include "lib/hash.hpp"

namespace lockstep::testing {

/// The board, and plans of few and of many hops on each transport.
inline constexpr std::array methods{"shm", "shm:ring", "tcp", "tcp:tree"};

struct World {
  std::string method;
  int size = 3;
  /// Ranks are dealt to this many pretended hosts in turn.
  int hosts = 1;
  double timeout = 60;

  [[nodiscard]] Options options_of(int rank) const {
    return {.method = method,
            .timeout = std::chrono::duration<double>(timeout),
            .host = std::to_string(rank % hosts)};
  }
};

inline void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int rank = 0; rank < count; ++rank) {
    threads.emplace_back([&body, rank] {
      try {
        body(rank);
      } catch (const Error& error) {
        ADD_FAILURE() << "rank " << rank << ": " << error.what();
      }
    });
  }
}

inline void on_ranks(const World& world, const std::function<void(Communicator&)>& body) {
  const auto store = Store::in_memory();
  on_threads(world.size, [&](int rank) {
    SCOPED_TRACE(world.method + ", rank " + std::to_string(rank) + " of " + std::to_string(world.size));
    Communicator comm(rank, world.size, store, world.options_of(rank));
    body(comm);
  });
}

/// What the work throws. The test fails if that is nothing.
inline Error error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error;
  }
  ADD_FAILURE() << "nothing was thrown";
  return {ErrorCode::unsupported, "nothing was thrown", -2};
}

inline bool mentions(const Error& error, std::string_view text) {
  return std::string_view(error.what()).find(text) != std::string_view::npos;
}

using Values = std::vector<std::uint32_t>;

/// Full-range values that differ with the rank, the tag and the position.
inline Values values_of(int rank, std::size_t count, int tag = 0) {
  Values values(count);
  const auto step = static_cast<std::uint32_t>(fold(1, rank, tag)) | 1U;
  std::uint32_t next = step;
  for (std::uint32_t *value = values.data(), *end = value + count; value != end; ++value)
    *value = next += step;
  return values;
}

inline Values sum_of(int ranks, std::size_t count, int tag = 0) {
  Values sum(count);
  for (int rank = 0; rank < ranks; ++rank) {
    const Values part = values_of(rank, count, tag);
    std::uint32_t* total = sum.data();
    for (const std::uint32_t *value = part.data(), *end = value + count; value != end; ++value)
      *total++ += *value;
  }
  return sum;
}

}  // namespace lockstep::testing
