#include "collectives/stores/etcd/url.hpp"

#include <unistd.h>

#include <set>

#include "collectives/stores/etcd.hpp"
#include "lib/fail.hpp"
#include "lib/host_port.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/text.hpp"

namespace lockstep::etcd {
namespace {

constexpr std::string_view scheme = "etcd://";
constexpr std::string_view name_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._";
constexpr int longest_ttl = 86400;

std::string checked_endpoint(const std::string& text) {
  const HostPort given = split_host_port(text);
  const int port = to_port(given.port.value_or("2379")).value_or(0);
  const std::string_view letters = text.starts_with('[') ? "0123456789abcdefABCDEF:." : name_letters;
  if (given.host.empty() || given.host.find_first_not_of(letters) != std::string::npos || port == 0)
    refuse("'{}' is not an endpoint of etcd, such as node1:2379 or [fd00::1]:2379", text);
  return join_host_port(given.host, port);
}

std::string readable_file(const std::string& setting, const std::string& path) {
  if (access(path.c_str(), R_OK) == 0) return path;
  const int reason = errno;
  refuse("cannot read etcd's {} '{}': {}", setting, path, errno_text(reason));
}

void apply_setting(Url& url, const std::string& name, const std::string& value) {
  if (name == "ttl") {
    const std::int64_t seconds = to_integer(value).value_or(0);
    if (seconds < 2 || seconds > longest_ttl) {
      refuse("etcd's ttl is '{}', but must be from 2 to {} seconds", value, longest_ttl);
    }
    url.ttl = static_cast<int>(seconds);
    return;
  }
  url.tls.enabled = true;
  if (name == "cacert") {
    url.tls.authority = readable_file(name, value);
  } else if (name == "cert") {
    url.tls.certificate = readable_file(name, value);
  } else if (name == "key") {
    url.tls.key = readable_file(name, value);
  } else if (name != "tls" || !value.empty()) {
    refuse("unknown setting '{}' of etcd; choose from tls, cacert=FILE, cert=FILE, key=FILE, ttl=SECONDS",
           name == "tls" ? "tls=" + value : name);
  }
}

}  // namespace

Url Url::parse(const std::string& text) {
  if (!text.starts_with(scheme)) refuse("'{}' does not start with {}", text, scheme);
  const std::size_t query = std::min(text.find('?'), text.size());
  const std::size_t path = std::min(text.find('/', scheme.size()), query);
  const std::string hosts = text.substr(scheme.size(), path - scheme.size());
  // The URL is not repeated here, since it would hold a password.
  if (hosts.find('@') != std::string::npos)
    refuse("etcd's URL takes no user or password; use cert= and key=");

  Url url;
  for (const std::string& endpoint : split(hosts, ',')) url.endpoints.push_back(checked_endpoint(endpoint));
  if (url.endpoints.empty()) refuse("'{}' names no endpoint, as etcd://node1:2379 does", text);
  const auto folders = split(text.substr(path, query - path), '/');
  for (const std::string& folder : folders) {
    if (folder.find_first_not_of(name_letters) == std::string::npos) continue;
    refuse("'{}' cannot be part of a prefix in etcd, which takes letters, digits and -._", folder);
  }
  if (!folders.empty()) url.prefix = join(folders, "/");

  std::set<std::string> seen;
  for (const std::string& setting : split(text.substr(std::min(query + 1, text.size())), '&')) {
    const std::string name = setting.substr(0, setting.find('='));
    if (!seen.insert(name).second) refuse("etcd's {} is given twice", name);
    apply_setting(url, name, setting.substr(std::min(name.size() + 1, setting.size())));
  }
  if (!url.tls.key.empty() && url.tls.certificate.empty()) refuse("etcd's key= needs its cert=");
  return url;
}

}  // namespace lockstep::etcd

void lockstep::check_etcd_url(const std::string& url) { etcd::Url::parse(url); }

std::string lockstep::address_towards_etcd(const std::string& url) {
  std::string address;
  for (const std::string& endpoint : etcd::Url::parse(url).endpoints) {
    try {
      address = address_towards(Endpoint::parse(endpoint));
      if (!Endpoint::resolve(address, 0).is_loopback()) break;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): another endpoint may do
    }
  }
  return address;
}
