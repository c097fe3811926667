// Faults that are planted in a clean engine to prove the checker. They are built into the tests only.
#pragma once

#include "suites/conformance/worker/finding.hpp"
#include "tests/planted/faulty_call.hpp"

namespace lockstep::planted {

using conformance::Symptom;
using enum Collective;
using enum DataType;

/// What both a case and each rank's call of it say.
struct CallShape {
  Collective collective;
  DataType type;
  Reduction reduction;
  std::size_t count;
  int ranks;

  [[nodiscard]] std::size_t bytes() const { return count * size_of(type); }
  /// An all_reduce with no scaling or compression.
  [[nodiscard]] bool is(Op op) const {
    return collective == Collective::all_reduce && reduction.op == op && reduction.prescale == 1 &&
           reduction.compression == Compression::none;
  }
  [[nodiscard]] bool is(Op op, DataType of) const { return is(op) && type == of; }
};

/// One way for an engine to be wrong, in the calls that trigger it.
struct Fault {
  /// What the engine does wrong besides `run`, where one call is not enough.
  enum class Quirk : std::uint8_t {
    none,
    one_staging_buffer,
    world_of_one,
    second_type_name,
    documents_flushing
  };

  std::string_view name;
  /// What the checker must call it.
  Symptom symptom;
  bool (*triggers_on)(const CallShape&);
  /// Makes the call in the engine's place.
  void (*run)(FaultyCall&);
  Quirk quirk = Quirk::none;
};

/// Each is modelled on a public bug report against a communication library or a framework.
const std::vector<Fault>& reported_faults();
const std::vector<Fault>& arithmetic_faults();
/// In memory, order and time.
const std::vector<Fault>& transport_faults();

std::unique_ptr<Engine> plant(const Fault& fault, std::unique_ptr<Engine> clean);

}  // namespace lockstep::planted
