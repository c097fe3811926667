#include "verifier.hpp"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "memory.hpp"

namespace lockstep::verifier {
namespace {

/// The second tile meets whatever the first can leave behind; later ones meet nothing new.
constexpr int tiles = 2;

struct Message {
  Position sender;
  int tile = 0;
  int round = 0;
  std::vector<Value> values;
};

struct Rank {
  Position at;
  Memory memory;
  int tile = 0;
  int round = 0;
  /// How many of the step's peers were served, or how many of its sources have arrived.
  std::size_t done = 0;
  int waits_for = -1;
};

class Machine {
 public:
  Machine(const World& world, const std::vector<Plan>& plans)
      : world_(world),
        plans_(plans),
        chunks_(plans[0].chunks),
        expressions_(world.size, chunks_),
        reductions_(chunks_) {
    for (int rank = 0; rank < world.size; ++rank) {
      ranks_.push_back({{rank, 0}, Memory(world, chunks_)});
      runnable_.push_back(rank);
    }
  }

  Proof run() {
    for (; !runnable_.empty(); runnable_.pop_front()) advance(ranks_[runnable_.front()]);
    for (const auto& [channel, message] : channels_) {
      const int receiver = channel % world_.size;
      if (ranks_[receiver].tile > message.tile)
        refute(Flaw::left_over, message.sender, "rank {} never takes it", receiver);
    }
    for (const Rank& rank : ranks_) {
      if (rank.tile < tiles) refute(Flaw::deadlock, rank.at, "waits for rank {} for ever", rank.waits_for);
    }
    return proof_;
  }

 private:
  [[nodiscard]] int channel_of(int from, int to) const { return from * world_.size + to; }
  [[nodiscard]] const Step& step_at(Position at) const { return plans_[at.rank].steps[at.step]; }

  void advance(Rank& rank) {
    while (rank.tile < tiles) {
      if (rank.at.step == plans_[rank.at.rank].steps.size()) {
        end_tile(rank);
        continue;
      }
      const Step& step = step_at(rank.at);
      if (!(step.kind == Step::Kind::send ? send(rank, step) : combine(rank, step))) return;
      ++rank.at.step;
      rank.done = 0;
    }
  }

  static bool wait_for(Rank& rank, int peer) {
    rank.waits_for = peer;
    return false;
  }

  void wake(int sleeper, const Rank& waker) {
    if (ranks_[sleeper].waits_for != waker.at.rank) return;
    ranks_[sleeper].waits_for = -1;
    runnable_.push_back(sleeper);
  }

  [[nodiscard]] std::vector<Value> read(const Rank& rank, Range range, Place place) const {
    std::vector<Value> values(range.count);
    for (int i = 0; i < range.count; ++i) {
      values[i] = rank.memory.read(expressions_, rank.at, place, (range.first + i) % chunks_);
    }
    return values;
  }

  bool send(Rank& rank, const Step& step) {
    for (; rank.done < step.peers.size(); ++rank.done) {
      const int peer = step.peers[rank.done];
      const auto [held, was_free] = channels_.try_emplace(channel_of(rank.at.rank, peer));
      if (!was_free) return wait_for(rank, peer);
      held->second = {rank.at, rank.tile, rank.round + 1, read(rank, step.range, step.place)};
      wake(peer, rank);
    }
    return true;
  }

  bool combine(Rank& rank, const Step& step) {
    for (; rank.done < step.sources.size(); ++rank.done) {
      const int peer = step.sources[rank.done].peer;
      if (peer != Source::local && !channels_.contains(channel_of(peer, rank.at.rank)))
        return wait_for(rank, peer);
    }
    std::vector<Value> total = take(rank, step, step.sources.front());
    for (std::size_t s = 1; s < step.sources.size(); ++s) {
      const std::vector<Value> next = take(rank, step, step.sources[s]);
      for (int i = 0; i < step.range.count; ++i) total[i] = expressions_.reduce(total[i], next[i]);
    }
    for (int i = 0; i < step.range.count; ++i) {
      rank.memory.write(rank.at, step.place, (step.range.first + i) % chunks_, total[i]);
    }
    return true;
  }

  std::vector<Value> take(Rank& rank, const Step& step, Source source) {
    if (source.peer == Source::local) return read(rank, step.range, source.place);
    auto held = channels_.extract(channel_of(source.peer, rank.at.rank));
    if (!held) refute(Flaw::deadlock, rank.at, "needs two messages from rank {} at once", source.peer);
    Message& message = held.mapped();
    if (message.tile < rank.tile)
      refute(Flaw::left_over, message.sender, "rank {} takes it a tile late", rank.at.rank);
    if (message.tile > rank.tile)
      refute(Flaw::deadlock, rank.at, "rank {} sends it nothing in this tile", source.peer);
    const Step& sent = step_at(message.sender);
    if (sent.place != source.place ||
        !same_lengths(message.sender.rank, sent.range, rank.at.rank, step.range)) {
      refute(Flaw::mismatch, rank.at, "expects other than what step {} of rank {} sends", message.sender.step,
             source.peer);
    }
    rank.round = std::max(rank.round, message.round);
    wake(source.peer, rank);
    return std::move(message.values);
  }

  /// Chunks may differ in length. In all_to_all_v only a block's two ends know how long it is.
  [[nodiscard]] bool same_lengths(int sender, Range sent, int receiver, Range received) const {
    if (sent.count != received.count) return false;
    if (world_.collective != Collective::all_to_all) return sent.first == received.first;
    return sent.count == 1 && sent.first == receiver && received.first == sender;
  }

  void end_tile(Rank& rank) {
    for (int chunk = 0; chunk < chunks_; ++chunk) {
      if (exists(world_, rank.at.rank, Place::output, chunk))
        check_result(rank.at, chunk, rank.memory.result(rank.at, chunk));
    }
    if (rank.tile == 0) proof_.rounds = std::max(proof_.rounds, rank.round);
    rank = {{rank.at.rank, 0}, Memory(world_, chunks_), rank.tile + 1};
  }

  void check_result(Position at, int chunk, Value value) {
    if (const std::optional<Input> origin = origin_of(world_, at.rank, chunk)) {
      if (value == expressions_.of(*origin)) return;
      refute(Flaw::wrong_result, at, "output chunk {} is not chunk {} of rank {}", chunk, origin->chunk,
             origin->rank);
    }
    if (reductions_[chunk] == value) return;
    if (!expressions_.is_whole_reduction(value, chunk)) {
      refute(Flaw::wrong_result, at, "output chunk {} does not hold each rank's input once", chunk);
    }
    if (reductions_[chunk])
      refute(Flaw::order_differs, at, "output chunk {} was reduced in another order elsewhere", chunk);
    reductions_[chunk] = value;
  }

  const World& world_;
  const std::vector<Plan>& plans_;
  int chunks_;
  Expressions expressions_;
  /// Each chunk's result on the first rank that finished it.
  std::vector<std::optional<Value>> reductions_;
  std::vector<Rank> ranks_;
  std::deque<int> runnable_;
  /// Only those that are full.
  std::unordered_map<int, Message> channels_;
  Proof proof_;
};

}  // namespace

std::vector<Plan> plans_of(const Algorithm& algorithm, const World& world) {
  std::vector<Plan> plans(world.size);
  for (int rank = 0; rank < world.size; ++rank) {
    plans[rank] = make_plan(algorithm, {world.collective, rank, world.size, world.root, world.hosts});
  }
  return plans;
}

Proof prove(const World& world, const std::vector<Plan>& plans) {
  check_form(world, plans);
  return Machine(world, plans).run();
}

}  // namespace lockstep::verifier
