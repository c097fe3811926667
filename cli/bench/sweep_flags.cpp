#include "cli/bench/sweep_flags.hpp"

#include <algorithm>
#include <array>

#include "collectives/engines/engine.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::cli {
namespace {

constexpr std::int64_t most_iterations = 100'000'000;

template <class Enum>
void add_names(Flags& flags, const std::string& names, const std::string& hint, const std::string& help,
               std::vector<Enum>& target, const std::vector<Enum>& all, Enum (*parse)(std::string_view)) {
  flags.value(names, hint + ",...|all", help, [&target, &all, parse](const std::string& given) {
    target = given == "all" ? all : std::vector<Enum>();
    for (const std::string& name : split(given == "all" ? "" : given, ',')) {
      const Enum value = parse(name);
      if (std::ranges::count(target, value) == 0) target.push_back(value);
    }
    if (target.empty()) refuse("the list is empty");
  });
}

/// The flags that were given override the defaults that contradict them.
void settle_step(const Flags& flags, bench::SizeRange& range) {
  if (flags.given("-i") && flags.given("-f") && range.factor > 1)
    refuse("give a step (-i) or a factor (-f), not both");
  if (flags.given("-i")) range.factor = 1;
  if (flags.given("-f") && !flags.given("-i")) range.step = 0;
}

void settle_range(const Flags& flags, bench::SizeRange& range) {
  if (!flags.given("-e")) range.last = std::max(range.first, range.last);
  if (!flags.given("-b")) range.first = std::min(range.first, range.last);
}

void add_coverage(Flags& flags, SweepFlags& target) {
  bench::Sweep& sweep = target.sweep;
  flags.size("-b,--minbytes", sweep.range.first, "The first size");
  flags.size("-e,--maxbytes", sweep.range.last, "The last size");
  flags.size("-i,--stepbytes", sweep.range.step, "Add this to each size");
  flags.number("-f,--stepfactor", sweep.range.factor, 1, "Or multiply each by this");
  flags.after_parsing([&flags, &sweep] { settle_range(flags, sweep.range); });
  add_names(flags, "-d,--datatype,--dtype", "TYPE", "The type (default float32)", sweep.types,
            target.all_types, parse_data_type);
  flags.value("-r,--root", "RANK|all", "The root (default 0)", [&sweep](const std::string& given) {
    const auto root = given == "all" ? -1 : to_integer(given).value_or(max_ranks);
    if (root < -1 || root >= max_ranks) refuse("give a rank or 'all', not '{}'", given);
    sweep.root = static_cast<int>(root);
  });
}

void add_mode(Flags& flags, bench::Mode& mode) {
  flags.integer("-m,--agg_iters", mode.group, 1, 4096, "Calls in flight together, in each iteration");
  flags.integer("-c,--check", mode.checks, 0, most_iterations,
                "0 verifies nothing; 1 every call; more adds untimed calls");
  flags.integer("-u,--unalign", mode.misalignment, 0, 4096, "Elements by which the buffers are misaligned");
  add_code(flags, "-R,--local_register", 3,
           "0 uses private buffers; 1 and 2 shared ones, or on a GPU 1 registers them and 2 makes a window",
           [&mode](int code) {
             mode.shared = code != 0;
             mode.symmetric = code == 2;
           });
  flags.integer("-G,--cudagraph", mode.graph_launches, 0, 1'000'000,
                "Capture the calls in a CUDA graph, and launch it this often");
  flags.either("--buffers-on", mode.place, {"host", bench::BufferPlace::host},
               {"device", bench::BufferPlace::device},
               "Where the buffers lie (default: on the GPU of a method that has one)");
}

}  // namespace

void add_code(Flags& flags, const std::string& names, int count, const std::string& help,
              std::function<void(int)> store) {
  flags.value(names, "N", help, [count, help, store = std::move(store)](const std::string& given) {
    const auto code = to_integer(given);
    if (!code || *code < 0 || *code >= count) refuse("cannot do '{}'. {}", given, help);
    store(static_cast<int>(*code));
  });
}

void SweepFlags::add(Flags& flags) {
  add_shared(flags);
  flags.after_parsing([&flags, this] { settle_step(flags, sweep.range); });
  static const std::vector<Op> every_op(all_ops.begin(), all_ops.end());
  add_names(flags, "-o,--op", "OP", "The reduction (default sum)", sweep.ops, every_op, parse_op);
  add_code(flags, "-z,--blocking", 3,
           "0 makes calls back to back; 1 puts a barrier between them; 2 waits for each",
           [&mode = sweep.mode](int code) {
             mode.back_to_back = code != 1;
             mode.waits = code == 2;
           });
}

void SweepFlags::add_shared(Flags& flags) {
  add_coverage(flags, *this);
  flags.integer("-n,--iters", iterations, 1, most_iterations, "Timed iterations for each size");
  flags.integer("-w,--warmup_iters", warmups, 0, most_iterations, "Iterations before those");
  add_mode(flags, sweep.mode);
  add_code(flags, "-a,--average", 4,
           "The time is 0: rank 0's, 1: the ranks' mean (default), 2: least, 3: most", [this](int code) {
             using enum bench::RankAverage;
             average = std::array{first_rank, mean, fastest, slowest}.at(code);
           });
}

}  // namespace lockstep::cli
