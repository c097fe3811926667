// The Engine over a plug-in.
#pragma once

#include "collectives/engines/engine.hpp"
#include "collectives/engines/plugin/plugin.hpp"

namespace lockstep {

/// Collective. `algorithm` is one of the plug-in's, or empty.
std::unique_ptr<Engine> make_plugin_engine(const Plugin& plugin, const std::string& algorithm,
                                           const Membership& membership, const Options& options,
                                           Repairs repairs);
std::unique_ptr<Engine> borrow_plugin_engine(const Plugin& plugin, const std::string& algorithm,
                                             const void* handle, std::size_t bytes, const Options& options);

}  // namespace lockstep
