#include "tests/planted/harness.hpp"

#include <gtest/gtest.h>

#include "launch/task.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "suites/conformance/worker/worker.hpp"

namespace lockstep::planted {
namespace {

constexpr const char* fault_variable = "LOCKSTEP_PLANTED_FAULT";

const std::vector<Fault>& special_faults() {
  static const std::vector<Fault> faults = [] {
    Fault documented = *std::ranges::find(arithmetic_faults(), "subnormals_flushed", &Fault::name);
    documented.name = "documented_flushing";
    documented.quirk = Fault::Quirk::documents_flushing;
    Fault hidden = documented;
    hidden.name = "fault_behind_documented_flushing";
    hidden.run = [](FaultyCall& c) { c.run_then([](Bits x) { return x ^ 0x40000000; }); };
    const Fault none{"none", {}, [](const CallShape&) { return true; }, [](FaultyCall& c) { c.run(); }};
    return std::vector{documented, hidden, none};
  }();
  return faults;
}

void planted_worker(const conformance::CheckTask& task) {
  const auto name = environment_variable(fault_variable);
  if (!name) return conformance::check_worker(task);
  conformance::check_wrapped_engine(
      task, [&](std::unique_ptr<Engine> clean) { return plant(find_fault(*name), std::move(clean)); });
}

}  // namespace

const Fault& find_fault(std::string_view name) {
  for (const auto* faults :
       {&reported_faults(), &arithmetic_faults(), &transport_faults(), &special_faults()}) {
    for (const Fault& fault : *faults) {
      if (fault.name == name) return fault;
    }
  }
  refuse("no fault is called {}", name);
}

conformance::CheckSettings default_check(const Fault& fault) {
  conformance::CheckSettings settings;
  settings.method = {"shm", {.method = "shm"}};
  settings.time_to_shrink = Deadline::longest;
  if (fault.symptom == Symptom::hang) settings.method.options.timeout = Seconds(2);
  settings.selects = [&fault](const conformance::Case& c) {
    // The ranks of a mismatch would not agree that it is triggered.
    const bool mismatched = c.mismatch != conformance::Mismatch::none;
    const bool comparable = mismatched == (fault.symptom == Symptom::mismatch_missed) &&
                            c.mismatch != conformance::Mismatch::collective;
    return comparable && fault.triggers_on({c.collective, c.type, reduction_of(c), c.count, c.ranks});
  };
  return settings;
}

conformance::CheckResult check_with(const Fault& fault, const conformance::CheckSettings& settings,
                                    std::vector<Record>* records) {
  setenv(fault_variable, std::string(fault.name).c_str(), 1);
  conformance::CheckResult result = conformance::check_method(settings, [&](const Record& record) {
    if (records != nullptr) records->push_back(record);
  });
  unsetenv(fault_variable);
  return result;
}

}  // namespace lockstep::planted

int main(int argc, char** argv) {
  if (argc == 4 && std::string_view(argv[1]) == "worker") {
    lockstep::TaskRunner(lockstep::planted::planted_worker).run(argv[3]);
    return 0;
  }
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  // ctest picks tests by a filter, and one that matches none must not pass.
  return testing::UnitTest::GetInstance()->test_to_run_count() > 0 ? status : 1;
}
