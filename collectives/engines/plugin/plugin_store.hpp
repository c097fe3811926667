#pragma once

#include <lockstep/plugin.h>

#include "collectives/engines/engine.hpp"
#include "lib/deadline.hpp"

namespace lockstep {

/// A group's corner of a Store, as a plug-in sees it.
struct PluginStore : lockstep_store {
  PluginStore(const Membership& membership, Seconds limit);

  std::shared_ptr<Store> store;
  std::string prefix;
  Seconds timeout;
  std::function<bool()> is_broken;
  /// What the last wait lent. Unlike a short string, a vector is aligned for any type.
  std::vector<char> value;
};

}  // namespace lockstep
