// Makes Gloo's TCP connections between all ranks.
#pragma once

#include <stdexcept>

#include "functions.hpp"

namespace lockstep::plugins::gloo_plugin {

/// A failure whose status is known already.
struct Failure : std::runtime_error {
  Failure(lockstep_status code, const std::string& message) : std::runtime_error(message), status(code) {}
  lockstep_status status;
};

Context connect(const lockstep_setup& setup, const lockstep_group& group, int base);

}  // namespace lockstep::plugins::gloo_plugin
