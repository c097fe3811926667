#pragma once

#include <map>

#include "collectives/engines/native/tiling.hpp"
#include "collectives/network/network.hpp"
#include "collectives/plans/algorithms/algorithms.hpp"
#include "lib/kernels/reducer.hpp"

namespace lockstep {

/// Runs a plan over each tile of a call in turn.
class Executor {
 public:
  explicit Executor(PeerNetwork& network);

  /// `reducer` is null for a collective that only moves data.
  void run(const Algorithm& algorithm, const Call& call, const Reducer* reducer);

 private:
  const Plan& plan_for(const Algorithm& algorithm, const Call& call);
  [[nodiscard]] Envelope envelope_for(Place place, Range range, std::size_t elements) const;
  void send(const Step& step);
  void combine(const Step& step);
  const std::byte* receive(const Source& source, const Step& step, std::size_t elements);

  PeerNetwork& network_;
  std::vector<int> hosts_;
  std::map<std::tuple<const Algorithm*, Collective, int>, Plan> plans_;
  Tiling tiling_;
  const Reducer* reducer_ = nullptr;
  // Kept between steps so that none allocates.
  std::vector<iovec> pieces_;
  std::vector<Operand> operands_;
};

}  // namespace lockstep
