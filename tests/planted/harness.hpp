// Runs the checker on an engine with a planted fault.
#pragma once

#include "suites/conformance/check.hpp"
#include "tests/planted/faults.hpp"

namespace lockstep::planted {

/// Also knows two that are no faults: "none" and "documented_flushing".
const Fault& find_fault(std::string_view name);

/// The default check of shm. To save time, it passes over the cases that cannot trigger the fault.
conformance::CheckSettings default_check(const Fault& fault);
conformance::CheckResult check_with(const Fault& fault, const conformance::CheckSettings& settings,
                                    std::vector<Record>* records = nullptr);

}  // namespace lockstep::planted
