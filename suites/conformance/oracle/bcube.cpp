#include "suites/conformance/oracle/bcube.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::conformance {

int Bcube::base_of(int ranks) {
  for (int base = 2;; ++base) {
    int power = 1;
    while (power < ranks) power *= base;
    if (power == ranks) return base;
  }
}

Bcube::Bcube(int ranks, std::size_t count) : ranks_(ranks), base_(base_of(ranks)) {
  const auto members = static_cast<std::size_t>(base_);
  for (int distance = 1; distance < ranks; distance *= base_) {
    Step step{distance, {}};
    for (int rank = 0; rank < ranks; ++rank) {
      const auto place = static_cast<std::size_t>(rank / distance % base_);
      const Part whole = steps_.empty() ? Part{0, count} : steps_.back().of(rank);
      // Every member takes at least one element, even one that another group owns.
      const std::size_t elements = std::max(whole.count, members);
      const std::size_t each = elements / members;
      step.parts.push_back(
          {(whole.first + place * each) % count, each + (place + 1 == members ? elements % members : 0)});
    }
    steps_.push_back(std::move(step));
  }
}

std::vector<int> Bcube::peers_of(int rank, const Step& step) const {
  std::vector<int> peers;
  const int own = rank / step.distance % base_;
  for (int place = 0; place < base_; ++place) {
    if (place != own) peers.push_back(rank + (place - own) * step.distance);
  }
  return peers;
}

std::vector<std::vector<int>> Bcube::history(int rank, std::size_t index, std::size_t steps) const {
  std::vector<std::vector<int>> states(1, std::vector<int>(1, rank));
  for (std::size_t step = 0; step < steps; ++step) {
    if (!steps_[step].of(rank).holds(index)) continue;
    for (const int peer : peers_of(rank, steps_[step])) {
      std::vector<int> ranks = history(peer, index, step).back();
      ranks.insert(ranks.begin(), states.back().begin(), states.back().end());
      states.push_back(std::move(ranks));
    }
  }
  return states;
}

std::vector<Bcube::Partial> Bcube::next_partials_at(std::size_t index) const {
  std::vector<Partial> found;
  const auto add = [&](int sender, std::size_t at, std::size_t steps) {
    // The slow rank has not begun the next call, so its share is in none of them.
    for (std::vector<int>& ranks : history(sender, at, steps)) {
      if (std::cmp_less(ranks.size(), ranks_)) found.push_back({at, std::move(ranks)});
    }
  };
  for (std::size_t step = 1; step < steps_.size(); ++step) {
    for (int sender = 0; sender < ranks_; ++sender) {
      const Part& sent = steps_[step].of(sender);
      if (!sent.holds(index)) continue;
      // Either the sender's buffer changed before its part had left,
      add(sender, index, step + 1);
      // or its next message, which is the slow rank's part, landed on the one that was still unread.
      for (const int slow : peers_of(sender, steps_[step])) {
        const Part& next = steps_[step].of(slow);
        if (index - sent.first < next.count) add(sender, next.first + (index - sent.first), step);
      }
    }
  }
  return found;
}

}  // namespace lockstep::conformance
