#include "collectives/engines/native/executor.hpp"

#include "lib/fail.hpp"
#include "lib/milestone.hpp"

namespace lockstep {
namespace {

Stage stage_of(Place place) {
  if (place == Place::input) return Stage::input;
  return place == Place::scratch ? Stage::partial : Stage::result;
}

}  // namespace

Executor::Executor(PeerNetwork& network) : network_(network), hosts_(network.peers().hosts()) {}

const Plan& Executor::plan_for(const Algorithm& algorithm, const Call& call) {
  const auto key = std::tuple(&algorithm, call.collective, call.root);
  auto found = plans_.find(key);
  if (found == plans_.end()) {
    const PeerTable& peers = network_.peers();
    const Shape shape{call.collective, peers.rank, peers.size(), call.root, hosts_};
    found = plans_.emplace(key, make_plan(algorithm, shape)).first;
  }
  return found->second;
}

void Executor::run(const Algorithm& algorithm, const Call& call, const Reducer* reducer) {
  const Plan& plan = plan_for(algorithm, call);
  reducer_ = reducer;
  const std::size_t scratch_size =
      reducer != nullptr ? reducer->element_size(Stage::partial) : size_of(call.type);
  tiling_.begin(call, plan, scratch_size, network_.capacity());
  do {
    for (const Step& step : plan.steps) {
      if (step.kind == Step::Kind::send) {
        send(step);
      } else {
        combine(step);
      }
    }
  } while (tiling_.advance());
}

Envelope Executor::envelope_for(Place place, Range range, std::size_t elements) const {
  return {network_.monitor().call(), elements * tiling_.element_size(place),
          tiling_.pair_count(place, range.first)};
}

void Executor::send(const Step& step) {
  pieces_.clear();
  std::size_t elements = 0;
  for (int i = 0; i < step.range.count; ++i) {
    const Tiling::Chunk chunk = tiling_.chunk(step.place, step.range.first + i);
    if (chunk.count == 0) continue;
    elements += chunk.count;
    pieces_.push_back({chunk.data, chunk.count * tiling_.element_size(step.place)});
  }
  // The first tile's messages go even when empty: they are what shows that the calls match.
  if (elements == 0 && !tiling_.is_first()) return;
  const Envelope envelope = envelope_for(step.place, step.range, elements);
  for (const int peer : step.peers) {
    Transport& transport = network_.transport(peer);
    network_.wait({peer}, [&] { return transport.try_send({peer}, envelope, pieces_); });
    pass_milestone(Milestone::in_collective);
  }
}

const std::byte* Executor::receive(const Source& source, const Step& step, std::size_t elements) {
  const int peer = source.peer;
  Envelope expected = envelope_for(step.place, step.range, elements);
  expected.bytes = elements * tiling_.element_size(source.place);
  Transport& transport = network_.transport(peer);
  Message message;
  network_.wait({peer}, [&] { return bool(message = transport.try_receive({peer}, expected.bytes)); });

  const Envelope& actual = *message.envelope;
  const int rank = network_.peers().rank;
  if (actual.call.chain != expected.call.chain) {
    blame(peer, ErrorCode::mismatch, "{}", describe_mismatch(rank, expected.call, peer, actual.call));
  }
  if (actual.total != expected.total || actual.bytes != expected.bytes) {
    blame(peer, ErrorCode::mismatch, "in call {}, {}, rank {} sends {} elements to rank {}, which expects {}",
          expected.call.ordinal(), expected.call.signature.text(), peer, actual.total, rank, expected.total);
  }
  return message.payload;
}

void Executor::combine(const Step& step) {
  std::size_t elements = 0;
  for (int i = 0; i < step.range.count; ++i)
    elements += tiling_.chunk(step.place, step.range.first + i).count;
  if (elements == 0 && !tiling_.is_first()) return;

  operands_.clear();
  for (const Source& source : step.sources) {
    const bool is_local = source.peer == Source::local;
    operands_.push_back({is_local ? nullptr : receive(source, step, elements), stage_of(source.place)});
  }
  const bool only_copies = reducer_ == nullptr || step.sources.front().place == Place::output;
  for (int i = 0; i < step.range.count; ++i) {
    const Tiling::Chunk target = tiling_.chunk(step.place, step.range.first + i);
    if (target.count == 0) continue;
    for (std::size_t s = 0; s < operands_.size(); ++s) {
      const Source& source = step.sources[s];
      if (source.peer == Source::local)
        operands_[s].data = tiling_.chunk(source.place, step.range.first + i).data;
    }
    if (only_copies) {
      kernels().copy(target.data, operands_[0].data, target.count * tiling_.element_size(step.place),
                     Stores::cached);
    } else {
      reducer_->combine(target.data, stage_of(step.place), operands_, target.count);
    }
    for (std::size_t s = 0; s < operands_.size(); ++s) {
      operands_[s].data += target.count * tiling_.element_size(step.sources[s].place);
    }
  }
  for (const Source& source : step.sources) {
    if (source.peer != Source::local) network_.transport(source.peer).release({source.peer});
  }
}

}  // namespace lockstep
