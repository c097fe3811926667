// etcd's JSON gateway, on whichever of its endpoints answers. One thread at a time may use it.
#pragma once

#include <optional>

#include "collectives/stores/etcd/http.hpp"
#include "lib/json_object.hpp"

namespace lockstep::etcd {

class Gateway {
 public:
  /// The URL must outlive it.
  explicit Gateway(const Url& url) : url_(url), calls_(url.tls) {}

  /// Repeats the request until an endpoint answers, so it may take effect more than once. Throws `timeout`
  /// at the deadline, and `peer_lost` if it names a lease that has gone.
  JsonObject call(std::string_view path, const JsonObject& request, const Deadline& deadline);

  /// Returns when the key may have changed, or after about `span`. Once changes can no longer be missed, it
  /// asks `is_needless`, which may use call().
  void watch(const std::string& key, Seconds span, const std::function<bool()>& is_needless);

 private:
  [[nodiscard]] std::string address_of(std::string_view path) const;
  /// Nothing if it is worth trying again, and then `problem` says what went wrong.
  std::optional<JsonObject> parse_reply(const Http::Reply& reply, std::string& problem) const;

  const Url& url_;
  std::size_t endpoint_ = 0;
  Http calls_;
  /// Ending a watch closes its connection, so it has its own.
  std::optional<Http> watches_;
};

/// For a job whose lease has gone.
[[noreturn]] void fail_expired();

/// The gateway writes 64-bit numbers as text, and leaves out whatever is zero or empty.
std::int64_t number_in(const JsonObject& message, std::string_view field);

}  // namespace lockstep::etcd
