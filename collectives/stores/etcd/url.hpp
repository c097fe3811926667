#pragma once

#include <string>
#include <vector>

namespace lockstep::etcd {

struct Tls {
  bool enabled = false;
  /// Files in PEM. Without the first, the system's authorities are trusted.
  std::string authority;
  std::string certificate;
  std::string key;
};

struct Url {
  /// Refuses a malformed one.
  static Url parse(const std::string& text);

  /// Each is "host:port".
  std::vector<std::string> endpoints;
  /// Starts every key.
  std::string prefix = "lockstep";
  Tls tls;
  /// Seconds for which the job's keys outlast its last sign of life.
  int ttl = 60;
};

}  // namespace lockstep::etcd
