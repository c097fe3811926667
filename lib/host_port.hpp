// HOST:PORT, as users write it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

struct HostPort {
  /// An IPv6 address comes without its brackets.
  std::string host;
  /// What follows the colon, if there is one.
  std::optional<std::string> port;
};

/// Takes "host", "host:port", an IPv6 address, or one in brackets with or without a port. It checks neither
/// part, so it also serves for HOST:SLOTS.
HostPort split_host_port(std::string_view text);
/// What split_host_port() reads back.
std::string join_host_port(std::string_view host, int port);

/// Nothing unless it is a whole number from 0 to 65535.
std::optional<std::uint16_t> to_port(std::string_view text);

}  // namespace lockstep
