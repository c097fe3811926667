#include "errors.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstring>
#include <utility>

#include <lockstep/interrupt.hpp>

namespace lockstep::python {
namespace {

/// In the order of ErrorCode.
constexpr std::array class_names{"InvalidArgumentError", "UnsupportedError", "MismatchError",
                                 "TimeoutError",         "PeerLostError",    "AbortedError"};
/// Never released, since the interpreter may be gone by then.
std::array<nb::handle, class_names.size()> classes;

/// What a signal handler raised, until the call that it ended has returned. Only the main thread sets it.
std::optional<nb::python_error> interrupt;

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

bool run_signal_handlers() noexcept {
  using Clock = std::chrono::steady_clock;
  static Clock::time_point next_look;
  if (!is_main_thread()) return false;
  // Seldom, since another thread may keep the GIL for milliseconds.
  if (!interrupt && Clock::now() >= next_look) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) interrupt.emplace();
    next_look = Clock::now() + std::chrono::milliseconds(50);
  }
  return interrupt.has_value();
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::handle type = classes.at(static_cast<std::size_t>(error.code()));
    // A peer's message may have been cut in the middle of a character.
    const nb::object message = nb::steal(
        PyUnicode_DecodeUTF8(error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "replace"));
    const nb::object peer = error.peer() < 0 ? nb::object(nb::none()) : nb::int_(error.peer());
    PyErr_SetObject(type.ptr(), type(message, peer).ptr());
  }
}

}  // namespace

void install_error_handling() {
  const nb::module_ errors = nb::module_::import_("lockstep.errors");
  for (std::size_t code = 0; code < classes.size(); ++code)
    classes[code] = nb::getattr(errors, class_names[code]).release();
  nb::register_exception_translator(&translate);
  set_interrupt_check(&run_signal_handlers);
}

std::optional<Error> error_of(const nb::python_error& exception) {
  for (std::size_t code = 0; code < classes.size(); ++code) {
    if (!exception.matches(classes[code])) continue;
    const nb::object peer = exception.value().attr("peer");
    return Error(static_cast<ErrorCode>(code), nb::str(exception.value()).c_str(),
                 peer.is_none() ? -1 : nb::cast<int>(peer));
  }
  return std::nullopt;
}

void rethrow_interrupt() {
  if (!interrupt || !is_main_thread()) return;
  interrupt->restore();
  interrupt.reset();
  throw nb::python_error();
}

}  // namespace lockstep::python
