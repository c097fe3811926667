#include "rules.hpp"

namespace lockstep::verifier {
namespace {

bool has_one_block(Collective collective) {
  return collective == Collective::all_reduce || collective == Collective::reduce ||
         collective == Collective::broadcast;
}

void check_peer(const World& world, Position at, int peer) {
  if (peer < 0 || peer >= world.size || peer == at.rank)
    refute(Flaw::malformed, at, "{} is no other rank", peer);
}

void check_send(const World& world, const Plan& plan, Position at) {
  const Step& step = plan.steps[at.step];
  if (step.peers.empty() || !step.sources.empty())
    refute(Flaw::malformed, at, "a send has peers and no sources");
  for (const int peer : step.peers) check_peer(world, at, peer);
  if (step.range.count > plan.widest) {
    refute(Flaw::too_wide, at, "sends {} chunks, but the widest is {}", step.range.count, plan.widest);
  }
}

void check_combine(const World& world, const Step& step, Position at) {
  if (step.sources.empty() || !step.peers.empty())
    refute(Flaw::malformed, at, "a combine has sources and no peers");
  if (step.place == Place::input) refute(Flaw::malformed, at, "writes the input");
  const bool copies = step.sources.size() == 1;
  if (!copies && !reduces(world.collective))
    refute(Flaw::wrong_stage, at, "reduces, but the collective does not");
  for (const Source& source : step.sources) {
    if (source.peer != Source::local) check_peer(world, at, source.peer);
    // With this, every path from input to output is prescaled once and finished once.
    if (reduces(world.collective) && source.place == Place::output &&
        !(copies && step.place == Place::output)) {
      refute(Flaw::wrong_stage, at, "uses a finished value as a partial");
    }
  }
}

}  // namespace

bool exists(const World& world, int rank, Place place, int chunk) {
  const bool input = place == Place::input;
  const bool root = rank == world.root;
  const bool own = chunk == rank;
  if (place == Place::scratch) return true;
  switch (world.collective) {
    case Collective::reduce:
      return input || root;
    case Collective::broadcast:
      return !input || root;
    case Collective::all_gather:
      return !input || own;
    case Collective::reduce_scatter:
      return input || own;
    case Collective::gather:
      return input ? own : root;
    case Collective::scatter:
      return input ? root : own;
    default:
      return true;
  }
}

std::optional<Input> origin_of(const World& world, int rank, int chunk) {
  if (reduces(world.collective)) return std::nullopt;
  if (world.collective == Collective::all_to_all) return Input{chunk, rank};
  const bool from_root = world.collective == Collective::broadcast || world.collective == Collective::scatter;
  return Input{from_root ? world.root : chunk, chunk};
}

void check_form(const World& world, const std::vector<Plan>& plans) {
  for (int rank = 0; rank < world.size; ++rank) {
    const Plan& plan = plans.at(rank);
    if (plan.chunks != plans[0].chunks || plan.widest != plans[0].widest) {
      refute(Flaw::malformed, {rank}, "cuts its tile otherwise than rank 0");
    }
    if (plan.widest < 1 || plan.widest > plan.chunks ||
        (!has_one_block(world.collective) && plan.chunks != world.size)) {
      refute(Flaw::malformed, {rank}, "cannot have {} chunks, {} in the widest message", plan.chunks,
             plan.widest);
    }
    for (Position at{rank, 0}; at.step < plan.steps.size(); ++at.step) {
      const Step& step = plan.steps[at.step];
      const auto [first, count] = step.range;
      if (first < 0 || first >= plan.chunks || count < 1 || count > plan.chunks) {
        refute(Flaw::malformed, at, "{} chunks from {} on are not in the tile", count, first);
      }
      if (step.kind == Step::Kind::send) {
        check_send(world, plan, at);
      } else {
        check_combine(world, step, at);
      }
    }
  }
}

}  // namespace lockstep::verifier
