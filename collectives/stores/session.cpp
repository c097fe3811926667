#include "collectives/stores/session.hpp"

#include "collectives/stores/scoped_store.hpp"

namespace lockstep::store_protocol {
namespace {

/// A client that is dropped for being this slow connects again.
constexpr Seconds time_to_answer{10};
/// Leaves room for an index, so that the table never refuses the key.
constexpr std::size_t longest_log_name = longest_string - 32;

bool well_formed(std::string_view request) {
  if (request.size() < sizeof(RequestHeader)) return false;
  const auto header = decode<RequestHeader>(request);
  const bool is_about_log = header.verb == Verb::append_to_log || header.verb == Verb::read_log;
  if (is_about_log && header.expected_bytes != sizeof(LogPlace)) return false;
  return header.verb <= Verb::erase &&
         std::max({header.key_bytes, header.expected_bytes, header.value_bytes}) <= longest_string &&
         request.size() == sizeof header + header.key_bytes + header.expected_bytes + header.value_bytes;
}

}  // namespace

Session::Session(Descriptor socket, Store& table, std::string token)
    : channel_(open_channel(std::move(socket), SecureChannel::Side::listener, std::move(token))),
      table_(&table),
      deadline_(time_to_answer) {}

// A client that does not read its reply is not read from, which bounds what it can make us hold.
pollfd Session::descriptor() const {
  return {channel_.descriptor().fd, static_cast<short>(channel_.backlog() == 0 ? POLLIN : POLLOUT), 0};
}

void Session::receive() {
  if (channel_.backlog() > 0) return;
  const std::optional<std::string> request = channel_.receive();
  if (admitted() && !awaited_) deadline_ = Deadline(Deadline::longest);
  if (!request) return;
  if (awaited_ || !well_formed(*request)) return channel_.close("its request is malformed or out of turn");
  serve(*request);
}

void Session::serve(const std::string& request) {
  const auto header = decode<RequestHeader>(request);
  const std::string key = request.substr(sizeof header, header.key_bytes);
  const std::string expected = request.substr(sizeof header + key.size(), header.expected_bytes);
  const std::string value = request.substr(request.size() - header.value_bytes);
  switch (header.verb) {
    case Verb::set:
      table_->set(key, value);
      reply(std::nullopt);
      break;
    case Verb::erase:
      erase_key(*table_, key);
      reply(std::nullopt);
      break;
    case Verb::wait:
      awaited_ = key;
      deadline_ = Deadline(bounded(Seconds(header.wait_seconds)));
      break;
    case Verb::compare_and_swap:
      reply(table_->compare_and_swap(key, expected, value));
      break;
    case Verb::append_to_log:
      reply_with(
          append_to_log(*table_, key.substr(0, longest_log_name), decode<LogPlace>(expected).from, value));
      break;
    case Verb::read_log:
      awaited_log_.emplace(key.substr(0, longest_log_name), decode<LogPlace>(expected).from);
      awaited_ = log_key(awaited_log_->first, awaited_log_->second);
      deadline_ = Deadline(bounded(Seconds(header.wait_seconds)));
      break;
  }
}

void Session::reply(const std::optional<std::string>& value) {
  channel_.send(value ? found + *value : "");
  awaited_.reset();
  awaited_log_.reset();
  deadline_ = Deadline(Deadline::longest);
}

void Session::reply_with(const LogEntries& entries) {
  std::string all;
  for (const std::string& entry : entries) all.append(bytes_of(checked_length(entry))).append(entry);
  if (all.size() <= longest_string) return reply(all);
  channel_.close("the entries are too long for one reply");
}

void Session::advance() {
  if (closed()) return;
  if (awaited_) {
    const bool late = deadline_.passed();
    const auto value = table_->wait(*awaited_, Seconds(0));
    if ((value || late) && awaited_log_) {
      reply_with(entries_in(*table_, awaited_log_->first, awaited_log_->second));
    } else if (value || late) {
      reply(value);
    }
  }
  channel_.flush();
  if (!admitted() && deadline_.passed()) channel_.close("it proved nothing in time");
}

}  // namespace lockstep::store_protocol
