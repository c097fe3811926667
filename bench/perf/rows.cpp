#include "bench/perf/rows.hpp"

#include "lib/collective_table.hpp"

namespace lockstep::bench {
namespace {

/// nccl-tests rounds each rank's block down to a multiple of this.
constexpr std::size_t block_unit_bytes = 16;
/// nccl-tests takes 1 and 2 by turns, but our ranks must agree on the scale, and 1 would be a plain sum.
constexpr int mulsum_factor = 2;

/// sendrecv_perf reduces nothing, but has a series for each op all the same.
bool has_op_column(Collective collective) {
  return reduces(collective) || collective == Collective::send_receive;
}

std::string_view label_of(const PerfSettings& settings, PerfOp op) {
  if (!has_op_column(settings.sweep.collective)) return settings.is_hypercube ? "" : "none";
  if (op.premultiplies) return "mulsum";
  if (op.op == Op::product) return "prod";
  return op.op == Op::average ? "avg" : name_of(op.op);
}

PerfSeries one_series(const PerfSettings& settings, int ranks, DataType type, PerfOp op, int root) {
  Sweep sweep = settings.sweep;
  sweep.types = {type};
  sweep.ops = {op.op};
  sweep.root = root;
  PerfSeries series;
  for (Point point : sweep.rows(ranks)) {
    if (has_blocks(point.collective)) point.count -= point.count % (block_unit_bytes / size_of(type));
    const bool is_scaled = op.premultiplies && reduces(point.collective);
    series.push_back({point, label_of(settings, op), is_scaled ? mulsum_factor : 1});
  }
  return series;
}

}  // namespace

std::vector<PerfSeries> perf_series(const PerfSettings& settings, int ranks) {
  const Sweep& sweep = settings.sweep;
  const int roots = has_root(sweep.collective) && sweep.root < 0 ? ranks : 1;
  std::vector<PerfSeries> all;
  for (const DataType type : sweep.types) {
    for (const PerfOp op : has_op_column(sweep.collective) ? settings.ops : std::vector{PerfOp()}) {
      for (int turn = 0; turn < roots; ++turn)
        all.push_back(one_series(settings, ranks, type, op, sweep.root < 0 ? turn : sweep.root));
    }
  }
  // An op that does not apply to a type has no rows.
  std::erase_if(all, [](const PerfSeries& series) { return series.empty(); });
  return all;
}

}  // namespace lockstep::bench
