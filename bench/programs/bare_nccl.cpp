// Holds the harness's timing of ncclAllReduce to that of a bare loop, as nccl-tests has it. The two take
// turns in one process, on the same stream and buffers.
//   lockstep run --method nccl --ranks N -- bench_bare_nccl [LAST_SIZE]

#include <dlfcn.h>
#include <fmt/core.h>
#include <nccl.h>

#include "bench/sweep/collective_benchmark.hpp"
#include "bench/timing/statistics.hpp"
#include "collectives/communicator/environment.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

constexpr int turns = 21;
constexpr std::int64_t calls = 50;
constexpr double target = 1.02;

/// A communicator of its own, from the library that the method has loaded.
class BareNccl {
 public:
  BareNccl(Communicator& comm, const Method& method) : plugin_(dlopen(method.plugin.c_str(), RTLD_NOW)) {
    ncclUniqueId id{};
    if (comm.rank() == 0) require(find<decltype(ncclGetUniqueId)>("ncclGetUniqueId")(&id));
    comm.broadcast(Buffer(id.internal, sizeof id.internal), 0);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    require(find<decltype(ncclCommInitRankConfig)>("ncclCommInitRankConfig")(&comm_, comm.size(), id,
                                                                             comm.rank(), &config));
  }

  void close() { require(find<decltype(ncclCommDestroy)>("ncclCommDestroy")(comm_)); }

  double loop_us(const SweepMemory& memory, std::size_t count) {
    const device::Stream& stream = memory.comm_stream()->stream();
    auto* const handle = static_cast<cudaStream_t>(stream.handle());
    const auto start = Clock::now();
    for (std::int64_t call = 0; call < calls; ++call) {
      require(all_reduce_(memory.inputs(), memory.outputs(), count, ncclFloat32, ncclSum, comm_, handle));
    }
    stream.spin();
    return 1e6 * seconds_since(start) / calls;
  }

 private:
  template <class Function>
  Function* find(const char* name) const {
    // The test double hands out its functions on request only.
    const auto ask = reinterpret_cast<void* (*)(const char*)>(dlsym(plugin_, "lockstep_double_nccl"));
    void* const symbol = ask != nullptr ? ask(name) : dlsym(RTLD_DEFAULT, name);
    if (symbol == nullptr) fail(ErrorCode::unsupported, "the method's library has no {}", name);
    return reinterpret_cast<Function*>(symbol);
  }

  static void require(ncclResult_t result) {
    if (result != ncclSuccess) fail(ErrorCode::aborted, "NCCL gave the error {}", static_cast<int>(result));
  }

  void* plugin_;
  decltype(ncclAllReduce)* all_reduce_ = find<decltype(ncclAllReduce)>("ncclAllReduce");
  ncclComm_t comm_ = nullptr;
};

double mean_over_ranks(Communicator& comm, double value) {
  comm.all_reduce(Buffer(&value, 1));
  return value / comm.size();
}

void compare_loops(std::uint64_t last_size) {
  const Options options = detail::with_environment({.threads = false});
  const Method method = find_method(options);
  if (!method.traits.needs_gpus)
    refuse("start this with: lockstep run --method nccl --ranks N -- bench_bare_nccl");
  prefer_blocking_nccl();
  Watchdog watchdog(watchdog_timeout(Seconds(60)));
  Communicator comm = Communicator::from_environment(options);
  Timer timer(comm, watchdog);
  const Sweep sweep{.range = {.first = 1 << 10, .last = last_size, .factor = 16},
                    .mode = {.back_to_back = true, .fresh = false}};
  const std::vector<Point> points = sweep.points(comm.size());
  const SweepMemory memory(comm, points, sweep.mode);
  watchdog.set_position("starting the bare communicator");
  BareNccl nccl(comm, method);
  if (comm.rank() == 0) fmt::print("{:>10} {:>10} {:>10}  ratio\n", "bytes", "bare us", "harness us");
  for (const Point& point : points) {
    CollectiveBenchmark benchmark(comm, point, sweep.mode, memory);
    std::vector<double> bare, harness, ratios;
    for (int turn = 0; turn < turns; ++turn) {
      const Measurement ours = timer.measure(benchmark, {.warmups = 1, .timed = calls}, point.text());
      if (ours.wrong.count > 0) fail(ErrorCode::mismatch, "{}: {}", point.text(), ours.wrong.first);
      watchdog.set_position("the bare loop");
      harness.push_back(mean_over_ranks(comm, ours.mean_us));
      timer.barrier();
      bare.push_back(mean_over_ranks(comm, nccl.loop_us(memory, point.count)));
      ratios.push_back(harness.back() / bare.back());
    }
    const Interval interval = median_interval(ratios);
    if (comm.rank() != 0) continue;
    fmt::print("{:10} {:10.2f} {:10.2f}  {:.3f} ({:.3f} - {:.3f}){}\n", point.bytes(), median(bare),
               median(harness), median(ratios), interval.low, interval.high,
               median(ratios) > target ? "  MISSED" : "");
  }
  nccl.close();
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) {
  try {
    lockstep::bench::compare_loops(lockstep::parse_size(argc > 1 ? argv[1] : "64M"));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
