// The parts of the module lockstep._native. lockstep/_native.pyi documents what they define.
#pragma once

#include "shared_communicator.hpp"

namespace lockstep::python {

/// lockstep.Communicator, and its `asynchronous`.
struct CommunicatorObject {
  std::shared_ptr<SharedCommunicator> shared;
};
struct AsynchronousCalls {
  std::shared_ptr<SharedCommunicator> shared;
};

void bind_collectives(nb::class_<CommunicatorObject>& blocking, nb::class_<AsynchronousCalls>& asynchronous);
void bind_training(nb::module_& module);

/// From a function's keyword arguments.
Options options_of(const nb::kwargs& keywords);

inline nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }
inline std::string from_bytes(nb::handle object) {
  const nb::bytes bytes(object);
  return {bytes.c_str(), bytes.size()};
}

}  // namespace lockstep::python
