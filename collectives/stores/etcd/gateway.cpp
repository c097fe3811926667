#include "collectives/stores/etcd/gateway.hpp"

#include <thread>

#include "lib/fail.hpp"
#include "lib/sealing.hpp"
#include "lib/text.hpp"

namespace lockstep::etcd {
namespace {

/// How long one endpoint gets at first. It doubles whenever all have been too slow.
constexpr Seconds first_attempt{2};

/// gRPC's codes.
enum Code : std::uint8_t {
  invalid_argument = 3,
  not_found = 5,
  permission_denied = 7,
  resource_exhausted = 8,
  unauthenticated = 16,
};

std::optional<JsonObject> as_json(const std::string& text) {
  try {
    return JsonObject::parse(text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// With authentication on, the gateway wants a password. It passes on no user from a client's certificate, so
/// etcd turns down one that names a user, in plain text, and otherwise says that the user's name is empty.
bool wants_login(std::string_view complaint) {
  return complaint.find("CommonName of client") != std::string_view::npos ||
         complaint.find("user name is empty") != std::string_view::npos;
}

[[noreturn]] void refuse_login(const std::string& endpoint, std::string_view complaint) {
  refuse(
      "etcd at {} has authentication on, and Lockstep cannot log in; use one that asks only for a client "
      "certificate (it says: {})",
      endpoint, complaint);
}

}  // namespace

std::string Gateway::address_of(std::string_view path) const {
  return fmt::format("{}://{}/v3/{}", url_.tls.enabled ? "https" : "http", url_.endpoints[endpoint_], path);
}

std::optional<JsonObject> Gateway::parse_reply(const Http::Reply& reply, std::string& problem) const {
  const std::string& endpoint = url_.endpoints[endpoint_];
  if (reply.is_untrusted) {
    refuse("no TLS connection with etcd at {}: {}; check cacert=, cert= and key=", endpoint, reply.text);
  }
  problem = reply.status == 0 ? reply.text : fmt::format("HTTP status {}", reply.status);
  std::optional<JsonObject> message = reply.status == 0 ? std::nullopt : as_json(reply.text);
  if (!message) {
    if (reply.status == 0 || reply.status >= 500) return std::nullopt;
    const std::string said(trim(reply.text.substr(0, std::min<std::size_t>(reply.text.find('\n'), 200))));
    if (wants_login(said)) refuse_login(endpoint, said);
    if (reply.status == 401 || reply.status == 403)
      refuse("what answers at {} denies access ({}: {})", endpoint, problem, said);
    refuse("what answers at {} is not etcd 3.4 or later with its gateway on, or wants TLS ({}: {})", endpoint,
           problem, said);
  }
  if (reply.status == 200 && !message->has("error")) return message;
  if (message->has("message")) problem = message->text("message");
  const std::int64_t code = message->has("code") ? message->integer("code") : 0;
  if (wants_login(problem)) refuse_login(endpoint, problem);
  if (code == not_found && problem.find("lease") != std::string::npos) fail_expired();
  const bool is_full = code == resource_exhausted && problem.find("space") != std::string::npos;
  if (is_full || code == invalid_argument || code == permission_denied || code == unauthenticated) {
    refuse("etcd at {} refuses: {}", endpoint, problem);
  }
  return std::nullopt;
}

JsonObject Gateway::call(std::string_view path, const JsonObject& request, const Deadline& deadline) {
  const std::string body = request.json();
  std::vector<std::string> problems(url_.endpoints.size());
  Seconds attempt = first_attempt;
  for (Seconds pause{0.01};; pause = std::min(2 * pause, Seconds(0.25))) {
    bool was_slow = false;
    for (std::size_t tried = 0; tried < problems.size(); ++tried) {
      const Seconds limit = std::min(attempt, std::max(deadline.left(), Seconds(0.25)));
      const Http::Reply reply = calls_.post(address_of(path), body, limit);
      if (auto message = parse_reply(reply, problems[endpoint_])) return std::move(*message);
      problems[endpoint_].insert(0, url_.endpoints[endpoint_] + ": ");
      was_slow = was_slow || reply.timed_out;
      endpoint_ = (endpoint_ + 1) % problems.size();
    }
    if (deadline.passed()) {
      fail(ErrorCode::timeout, "etcd did not answer within {:g} s ({})", deadline.seconds(),
           join(problems, "; "));
    }
    if (was_slow) attempt = std::min(2 * attempt, 4 * first_attempt);
    std::this_thread::sleep_for(std::min(pause, deadline.left()));
  }
}

void Gateway::watch(const std::string& key, Seconds span, const std::function<bool()>& is_needless) {
  if (!watches_) watches_.emplace(url_.tls);
  const JsonObject request = JsonObject().set("create_request", JsonObject().set("key", to_base64(key)));
  bool began = false;
  const Http::Reply reply =
      watches_->post(address_of("watch"), request.json(), span, [&](std::string_view line) {
        if (began || line.find("\"created\"") == std::string_view::npos) return false;
        began = true;
        return !is_needless();
      });
  // Where watches fail and reads do not, the caller polls.
  if (!began && !reply.timed_out) std::this_thread::sleep_for(std::min(span, Seconds(0.05)));
}

void fail_expired() {
  fail(ErrorCode::peer_lost,
       "the job's keys have left etcd: it has ended, or was silent for longer than its ttl");
}

std::int64_t number_in(const JsonObject& message, std::string_view field) {
  return message.has(field) ? to_integer(message.text(field)).value_or(0) : 0;
}

}  // namespace lockstep::etcd
