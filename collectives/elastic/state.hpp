#pragma once

#include <vector>

#include <lockstep/communicator.hpp>

#include "collectives/elastic/roll.hpp"

namespace lockstep::elastic {

/// The memory that a worker registered, and how far it has come.
class State {
 public:
  explicit State(int commit_interval)
      : interval_(commit_interval), layout_(static_cast<std::uint64_t>(commit_interval)) {}

  void add(const std::string& name, Buffer part);

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  /// True if that made a commit.
  bool end_step();
  void commit();
  /// Goes back to the last commit.
  void restore();
  /// For a worker that the job went on without.
  void forget() { steps_ = committed_ = stateless; }

  /// Collective. Gives every rank the source's state. If it fails, this rank's is as it was.
  void sync(Communicator& comm, const Generation& generation);

 private:
  void copy_from(const std::byte* packed);

  std::int64_t interval_;
  std::vector<Buffer> parts_;
  std::size_t bytes_ = 0;
  /// A hash of what was registered.
  std::uint64_t layout_;
  std::int64_t steps_ = stateless;
  std::int64_t committed_ = stateless;
  std::vector<std::byte> snapshot_;
};

}  // namespace lockstep::elastic
