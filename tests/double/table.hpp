#pragma once

#include <map>
#include <string>

namespace lockstep::doubles {

/// The double's functions, by the vendor's names for them.
using FunctionTable = std::map<std::string, void*>;

inline void* look_up(const FunctionTable& table, const char* name) {
  const auto found = table.find(name);
  return found != table.end() ? found->second : nullptr;
}

}  // namespace lockstep::doubles

/// An entry of a FunctionTable. The cast holds the stand-in to the type that the vendor's header declares.
#define LOCKSTEP_ENTRY(function, ...) \
  { #function, reinterpret_cast < void*>(static_cast <decltype(&function)>(__VA_ARGS__)) }
