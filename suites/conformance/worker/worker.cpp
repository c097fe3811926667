#include "suites/conformance/worker/worker.hpp"

#include <thread>

#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "suites/conformance/worker/case_runner.hpp"

namespace lockstep::conformance {
namespace {

std::vector<Combination> combinations_of(Collective collective, DataType type, const std::string& name) {
  if (!reduces(collective)) return {{collective, type, name}};
  std::vector<Combination> found;
  for (const Op op : all_ops) {
    if (applies_to(op, type)) found.push_back({collective, type, name, op});
  }
  if (!is_float(type)) return found;
  // The only scaling that NCCL has.
  found.push_back({collective, type, name, Op::sum, Extra::prescaled});
  for (const Op op : {Op::sum, Op::average}) {
    found.push_back({collective, type, name, op, Extra::scaled});
    if (is_narrow_float(type)) continue;
    found.push_back({collective, type, name, op, Extra::float16_wire});
    found.push_back({collective, type, name, op, Extra::bfloat16_wire});
  }
  return found;
}

/// Every combination, under each of the vendor's names for its type, and whether the engine supports it.
std::vector<Support::Entry> list_combinations(const Engine& engine) {
  std::vector<Support::Entry> entries;
  for (const Collective collective : all_collectives) {
    for (const DataType type : all_data_types) {
      if (!has_buffers(collective) && type != Combination{}.type) continue;
      std::vector<std::string> names = engine.type_names(type);
      if (names.empty() || !has_buffers(collective)) names = {""};
      for (std::size_t name = 0; name < names.size(); ++name) {
        for (const Combination& combination : combinations_of(collective, type, names[name])) {
          const Case c{combination, engine.size(), 1 % engine.size(), has_buffers(collective) ? 1U : 0U};
          const AlignedMemory memory(guarded_bytes(c));
          const GuardedBuffers buffers(c, engine.rank(), 0, false, memory.data());
          Call call = buffers.call();
          call.type_name = static_cast<std::uint8_t>(name);
          entries.push_back({combination, engine.objection(call)});
        }
      }
    }
  }
  return entries;
}

void run_batches(CaseRunner& runner, Store& store, const CheckTask& task) {
  const Engine& engine = runner.engine();
  if (engine.size() != task.ranks) {
    fail(ErrorCode::mismatch, "{} ranks were started, but this one is in a world of {}", task.ranks,
         engine.size());
  }
  if (task.asks_for_support && engine.rank() == 0)
    reply<CheckTask>(Support{list_combinations(engine), runner.open_route(Route::device).empty()});
  reply<CheckTask>(RankHost{host_name(), host_identity(), engine.info().device.value_or(-1)});
  const Case barrier{{Collective::barrier}, engine.size()};
  for (std::int64_t number = 0;; ++number) {
    // The next batch comes when all ranks have finished this one, and each has a watchdog of its own.
    runner.watchdog().disarm();
    const auto batch = store.wait(batch_key(number), task.timeout * max_calls);
    if (!batch) fail(ErrorCode::timeout, "the checker sent no more cases");
    if (batch->empty()) return runner.shut_down();
    for (const std::string& text : split(*batch, '\n')) {
      const CaseOutcome result = runner.run(parse_case(text), text);
      if (task.barrier_after_each_case) runner.run(barrier, text);
      reply<CheckTask>(result);
    }
  }
}

}  // namespace

std::string batch_key(std::int64_t number) { return fmt::format("batch/{}", number); }

void check_worker(const CheckTask& task) { check_wrapped_engine(task, nullptr); }

void check_wrapped_engine(const CheckTask& task, const detail::Access::Wrapper& wrapper) {
  const auto store = Store::connect(environment_variable("LOCKSTEP_STORE").value_or(""),
                                    environment_variable("LOCKSTEP_TOKEN").value_or(""));
  std::optional<CaseRunner> runner;
  try {
    run_batches(runner.emplace(task.ours, task.timeout, *store, wrapper), *store, task);
  } catch (const Error& error) {
    reply<CheckTask>(WorkerError{error.code() == ErrorCode::timeout, error.what()});
    // An error may only be the echo of a peer's crash. The launcher should learn of that first.
    if (error.code() != ErrorCode::timeout) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    // Shutting an engine down after a failure could hang, and would hide this cause.
    std::_Exit(1);
  }
}

}  // namespace lockstep::conformance
