#include "lib/host_port.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/text.hpp"

namespace lockstep {

HostPort split_host_port(std::string_view text) {
  HostPort parts;
  const std::size_t colon = text.rfind(':');
  // Without brackets, several colons are those of an IPv6 address.
  if (std::ranges::count(text, ':') == 1 || (text.starts_with('[') && text.find("]:") == colon - 1)) {
    parts.port = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  const bool is_bracketed = text.starts_with('[') && text.ends_with(']') && text.find(':') != text.npos;
  parts.host = is_bracketed ? text.substr(1, text.size() - 2) : text;
  return parts;
}

std::string join_host_port(std::string_view host, int port) {
  return host.find(':') == host.npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

std::optional<std::uint16_t> to_port(std::string_view text) {
  const std::int64_t port = to_integer(text).value_or(-1);
  return port < 0 || port > UINT16_MAX ? std::nullopt : std::optional(static_cast<std::uint16_t>(port));
}

}  // namespace lockstep
