#include "collectives/engines/plugin/plugin_store.hpp"

#include <cstdio>

#include "lib/fail.hpp"

namespace lockstep {
namespace {

template <class Action>
lockstep_status without_exceptions(lockstep_error* error, const Action& action) noexcept {
  try {
    action();
    return LOCKSTEP_OK;
  } catch (const std::exception& problem) {
    std::snprintf(error->message, sizeof error->message, "%s", problem.what());
    const auto* ours = dynamic_cast<const Error*>(&problem);
    if (ours == nullptr) return LOCKSTEP_ABORTED;
    return static_cast<lockstep_status>(LOCKSTEP_INVALID_ARGUMENT + static_cast<int>(ours->code()));
  }
}

lockstep_status set_key(lockstep_store* store, const char* key, const void* value, std::size_t bytes,
                        lockstep_error* error) {
  auto& self = *static_cast<PluginStore*>(store);
  const auto* first = static_cast<const char*>(value);
  return without_exceptions(error, [&] { self.store->set(self.prefix + key, {first, first + bytes}); });
}

lockstep_status wait_for_key(lockstep_store* store, const char* key, const void** value, std::size_t* bytes,
                             lockstep_error* error) {
  auto& self = *static_cast<PluginStore*>(store);
  return without_exceptions(error, [&] {
    const std::optional<std::string> found = self.store->wait(self.prefix + key, self.timeout);
    if (!found) fail(ErrorCode::timeout, "no rank set the key '{}' within {:g} s", key, self.timeout.count());
    self.value.assign(found->begin(), found->end());
    *value = self.value.data();
    *bytes = self.value.size();
  });
}

lockstep_status check_group(lockstep_store* store, lockstep_error* error) {
  const auto& self = *static_cast<PluginStore*>(store);
  return without_exceptions(error, [&] {
    if (self.is_broken && self.is_broken()) fail(ErrorCode::aborted, "a worker of the group has failed");
  });
}

}  // namespace

PluginStore::PluginStore(const Membership& membership, Seconds limit)
    : lockstep_store{.struct_size = sizeof(lockstep_store),
                     .set = set_key,
                     .wait = wait_for_key,
                     .check = check_group},
      store(membership.store ? membership.store : Store::in_memory()),
      prefix(membership.prefix + "plugin/"),
      timeout(limit),
      is_broken(membership.is_broken) {}

}  // namespace lockstep
