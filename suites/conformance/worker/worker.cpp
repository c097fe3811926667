#include "suites/conformance/worker/worker.hpp"

#include <thread>

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"
#include "suites/conformance/worker/examiner.hpp"

namespace lockstep::conformance {
namespace {

std::vector<Combination> combinations_of(Collective collective, DataType type, const std::string& name) {
  if (!reduces(collective)) return {{collective, type, name}};
  std::vector<Combination> found;
  for (const Op op : all_ops) {
    if (applies_to(op, type)) found.push_back({collective, type, name, op});
  }
  if (!is_float(type)) return found;
  for (const Op op : {Op::sum, Op::average}) {
    found.push_back({collective, type, name, op, Extra::scaled});
    if (is_narrow_float(type)) continue;
    found.push_back({collective, type, name, op, Extra::float16_wire});
    found.push_back({collective, type, name, op, Extra::bfloat16_wire});
  }
  return found;
}

/// Every combination, under each of the vendor's names for its type, with the engine's objection to it.
void survey(const Engine& engine) {
  for (const Collective collective : all_collectives) {
    std::vector<std::string> cases;
    std::vector<std::string> objections;
    for (const DataType type : all_data_types) {
      if (collective == Collective::barrier && type != Combination{}.type) continue;
      std::vector<std::string> names = engine.type_names(type);
      if (names.empty() || collective == Collective::barrier) names = {""};
      for (std::size_t name = 0; name < names.size(); ++name) {
        for (const Combination& combination : combinations_of(collective, type, names[name])) {
          const Case c{combination, engine.size(), 1 % engine.size(),
                       collective == Collective::barrier ? 0U : 1U};
          const AlignedMemory memory(trial_bytes(c));
          const Trial trial(c, engine.rank(), 0, false, memory.data());
          Call call = trial.call();
          call.type_name = static_cast<std::uint8_t>(name);
          cases.push_back(to_text(c));
          objections.push_back(engine.objection(call));
        }
      }
    }
    report(Record("survey").set("cases", cases).set("objections", objections));
  }
}

void serve(Examiner& examiner, Store& board, const Record& task) {
  const Engine& engine = examiner.engine();
  if (engine.size() != task.integer("ranks")) {
    fail(ErrorCode::mismatch, "{} ranks were started, but this one is in a world of {}",
         task.integer("ranks"), engine.size());
  }
  if (task.flag("survey") && engine.rank() == 0) {
    survey(engine);
    report(Record("reach").set("device", examiner.open_route(Route::device).empty()));
  }
  report(Record("ready").set("host", host_name()).set("clock", host_identity()));
  const Case barrier = parse_case(fmt::format("barrier,ranks={}", engine.size()));
  for (std::int64_t number = 0;; ++number) {
    // The next batch comes when all ranks have finished this one, and each has a watchdog of its own.
    examiner.watchdog().disarm();
    const auto batch = board.wait(batch_key(number), Seconds(task.number("timeout")) * max_calls);
    if (!batch) fail(ErrorCode::timeout, "the checker sent no more cases");
    if (batch->empty()) return examiner.shut_down();
    for (const std::string& text : split(*batch, '\n')) {
      const Testimony testimony = examiner.run(parse_case(text), text);
      if (task.flag("apart")) examiner.run(barrier, text);
      report(testimony.record());
    }
  }
}

/// An error may only be the echo of a peer's crash. The launcher should learn of that first.
void report_error(const Error& error) {
  report(Record("error").set("timeout", error.code() == ErrorCode::timeout).set("message", error.what()));
  if (error.code() != ErrorCode::timeout) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

}  // namespace

std::string batch_key(std::int64_t number) { return fmt::format("batch/{}", number); }

void check_worker(const Record& task) { check_wrapped_engine(task, nullptr); }

void check_wrapped_engine(const Record& task, const detail::Access::Wrapper& wrapper) {
  const auto board = Store::connect(environment_variable("LOCKSTEP_STORE").value_or(""),
                                    environment_variable("LOCKSTEP_TOKEN").value_or(""));
  std::optional<Examiner> examiner;
  try {
    serve(examiner.emplace(task.flag("ours"), Seconds(task.number("timeout")), *board, wrapper), *board,
          task);
  } catch (const Error& error) {
    report_error(error);
    // Shutting an engine down after a failure could hang, and would hide this cause.
    std::_Exit(1);
  }
}

}  // namespace lockstep::conformance
