// Errors and signals on their way between the library and Python.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include <lockstep/error.hpp>

namespace lockstep::python {

namespace nb = nanobind;

/// Turns each Error into its class in lockstep.errors, and lets Python's signal handlers end a wait.
void install_error_handling();

/// The Error that a Python exception stands for, if it is one of ours.
std::optional<Error> error_of(const nb::python_error& exception);

/// Throws what a signal handler raised during a wait of this thread, if one did.
void rethrow_interrupt();

/// Other Python threads run during `work`, which must touch no Python object.
template <class Work>
void without_gil(const Work& work) {
  try {
    const nb::gil_scoped_release released;
    work();
  } catch (const Error&) {
    rethrow_interrupt();
    throw;
  }
  rethrow_interrupt();
}

[[noreturn]] inline void refuse(const std::string& reason) {
  throw Error(ErrorCode::invalid_argument, reason);
}

}  // namespace lockstep::python
