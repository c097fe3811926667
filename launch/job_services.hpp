#pragma once

#include <lockstep/store.hpp>

#include "launch/hosts/reach.hpp"
#include "launch/process/positions.hpp"
#include "launch/process/process.hpp"
#include "launch/process/signals.hpp"
#include "launch/streams.hpp"

namespace lockstep::launch {

/// Whether the job's workers can go on without their launcher. Agents then start them on every host.
inline bool outlives_launcher(const Job& job) { return job.elastic && !job.cluster.store.empty(); }

/// What a launcher sets up for its ranks: a store, a board, and the way to its console.
class Venue {
 public:
  /// `on_plugin` is false for our own engines.
  Venue(const Job& job, bool on_plugin);
  /// Removes the job's keys from etcd, unless it was told to keep_store().
  ~Venue();
  void keep_store() { keeps_store_ = true; }

  [[nodiscard]] const std::shared_ptr<Store>& store() const { return store_; }
  [[nodiscard]] const std::string& token() const { return token_; }
  [[nodiscard]] const Reach& reach() const { return reach_; }
  [[nodiscard]] const char* rank_variable() const { return rank_variable_; }
  Board& board() { return board_; }
  Console& console() { return console_; }
  Streams& streams() { return streams_; }

  /// What every rank is told, on a host that knows ours by that address. By default, on this one.
  [[nodiscard]] Variables shared_variables(const std::string& our_address = "") const;
  /// How to start a worker in a rank's seat on this host. It is told `number` as its rank, and its streams
  /// go by that number.
  [[nodiscard]] Process::Setup seat(int rank, std::int64_t number, const Variables& shared);

  /// A line of the launcher's own.
  void say(const std::string& line);
  /// Once the ranks have gone: passes on all that they left. It waits for a slow reader until the span is
  /// over or a signal comes, and returns that signal or 0.
  int flush(Signals& signals, Seconds span);

 private:
  [[nodiscard]] std::string store_address(const std::string& our_address) const;

  const Job& job_;
  const char* rank_variable_;
  std::vector<std::vector<int>> cpus_;
  std::string token_;
  Reach reach_;
  std::shared_ptr<Store> store_;
  Board board_;
  Console console_;
  Streams streams_;
  bool keeps_store_ = false;
};

}  // namespace lockstep::launch
