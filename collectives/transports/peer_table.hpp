// Start-up: every rank tells rank 0 how to reach it, and gets the list of them all.
#pragma once

#include <vector>

#include <lockstep/store.hpp>

#include "lib/os/socket.hpp"

namespace lockstep {

struct Member {
  Endpoint stream;
  Endpoint notices;
  std::int32_t pid = 0;
  /// An empty memory file. A host's ranks share that of its first.
  std::int32_t memory_fd = -1;
  /// Numbered from 0 in order of first appearance.
  std::int32_t host = 0;
  /// Whether the ranks on its machine have a core each.
  std::int32_t has_core = 0;
};

struct Roster {
  int rank = 0;
  std::vector<Member> members;
  /// Known only to those whom the store admitted. It proves connections and notices.
  std::string secret;

  [[nodiscard]] int size() const { return static_cast<int>(members.size()); }
  [[nodiscard]] const Member& operator[](int peer) const { return members[static_cast<std::size_t>(peer)]; }
  [[nodiscard]] std::vector<int> hosts() const;
};

struct Meeting {
  Store& store;
  std::string prefix;
  int rank;
  int size;
  /// Ranks must agree on it.
  std::string method;
  std::string host_label;
  Seconds timeout;
  /// A digest of the tuning table, on which they must agree too.
  std::uint64_t tuning = 0;
};

/// Collective. The caller fills in its endpoints and its memory file.
Roster meet(const Meeting& meeting, Member self);

}  // namespace lockstep
