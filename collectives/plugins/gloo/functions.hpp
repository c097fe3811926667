// Gloo's function API.
#pragma once

#include <gloo/context.h>

#include "support.hpp"

namespace lockstep::plugins::gloo_plugin {

using Context = std::shared_ptr<gloo::Context>;

/// Null if one of the functions can make the call.
const char* function_objection(const lockstep_group& group, const lockstep_call& call);
/// Throws what Gloo throws.
void run_function(const Context& context, const lockstep_call& call);

}  // namespace lockstep::plugins::gloo_plugin
