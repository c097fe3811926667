// One HTTP connection, through a libcurl that is loaded on first use, so that nothing else depends on it.
#pragma once

#include <functional>

#include "collectives/stores/etcd/url.hpp"
#include "lib/deadline.hpp"

namespace lockstep::etcd {

class Http {
 public:
  struct Reply {
    /// Zero if no whole reply came, and then `text` says why.
    long status = 0;
    std::string text;
    /// The certificates are at fault, so trying again is no use.
    bool is_untrusted = false;
    bool timed_out = false;
  };
  /// Returns whether to read on.
  using LineReader = std::function<bool(std::string_view line)>;

  /// Throws `unsupported` without libcurl.
  explicit Http(const Tls& tls);
  Http(const Http&) = delete;
  Http& operator=(const Http&) = delete;
  ~Http();

  /// With `on_line`, the reply is a stream, and each of its lines goes there as it arrives.
  Reply post(const std::string& url, const std::string& body, Seconds limit, const LineReader& on_line = {});

 private:
  [[maybe_unused]] void* handle_ = nullptr;
  [[maybe_unused]] void* multi_ = nullptr;
  [[maybe_unused]] void* headers_ = nullptr;
};

}  // namespace lockstep::etcd
