#pragma once

#include <lockstep/store.hpp>

#include "collectives/launch/board.hpp"
#include "collectives/launch/process.hpp"
#include "collectives/launch/streams.hpp"

namespace lockstep::launch {

/// What a launcher sets up for its ranks: a store, a board, and the way to its console.
class Venue {
 public:
  /// `on_plugin` is false for our own engines.
  Venue(const Job& job, bool on_plugin);

  [[nodiscard]] const std::shared_ptr<Store>& store() const { return store_; }
  [[nodiscard]] const Board& board() const { return board_; }
  Console& console() { return console_; }
  Streams& streams() { return streams_; }

  /// What every rank is told.
  [[nodiscard]] Variables shared_variables() const;
  /// How to start a worker in a rank's seat. It is told `number` as its rank.
  [[nodiscard]] Process::Setup seat(int rank, std::int64_t number, const Variables& shared) const;

 private:
  const Job& job_;
  const char* rank_variable_;
  std::vector<std::vector<int>> cpus_;
  std::string token_;
  std::shared_ptr<Store> store_;
  Board board_;
  Console console_;
  Streams streams_;
};

}  // namespace lockstep::launch
