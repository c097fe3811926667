#include "collectives/stores/session.hpp"

#include <sys/socket.h>

#include "collectives/stores/scoped_store.hpp"

namespace lockstep::store_protocol {
namespace {

/// A client that is dropped for being this slow connects again.
constexpr Seconds time_to_answer{10};
/// Leaves room for an index, so that the table never refuses the key.
constexpr std::size_t longest_log_name = longest_string - 32;

bool well_formed(const RequestHeader& header) {
  const bool is_about_log = header.verb == Verb::append_to_log || header.verb == Verb::read_log;
  if (is_about_log && header.expected_bytes != sizeof(LogPlace)) return false;
  return header.verb <= Verb::erase && header.key_bytes <= longest_string &&
         header.expected_bytes <= longest_string && header.value_bytes <= longest_string;
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Session::Session(Descriptor socket, Store& table, std::string_view token)
    : socket_(std::move(socket)),
      table_(&table),
      token_(token),
      deadline_(time_to_answer),
      output_(bytes_of(Challenge{greeting, nonce_})) {}

// A client that does not read its reply is not read from, which bounds what it can make us hold.
pollfd Session::descriptor() const {
  return {socket_.get(), static_cast<short>(output_.empty() ? POLLIN : POLLOUT), 0};
}

std::size_t Session::bytes_wanted() const {
  if (!admitted_) return sizeof(Answer);
  if (input_.size() < sizeof(RequestHeader)) return sizeof(RequestHeader);
  const auto header = decode<RequestHeader>(input_);
  return sizeof header + header.key_bytes + header.expected_bytes + header.value_bytes;
}

void Session::receive() {
  if (!output_.empty()) return;
  while (input_.size() < bytes_wanted()) {
    const std::size_t held = input_.size();
    input_.resize(std::min(bytes_wanted(), held + (std::size_t{64} << 10)));
    const ssize_t got = recv(socket_.get(), input_.data() + held, input_.size() - held, 0);
    input_.resize(held + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    if (got < 0 && would_block()) return;
    const bool has_header = admitted_ && input_.size() >= sizeof(RequestHeader);
    if (got <= 0 || awaited_ || (has_header && !well_formed(decode<RequestHeader>(input_)))) {
      socket_ = {};
      return;
    }
  }
  admitted_ ? serve_request() : check_answer();
  input_.clear();
}

void Session::check_answer() {
  const auto answer = decode<Answer>(input_);
  admitted_ = same_proof(answer.proof, client_proof(token_, nonce_));
  output_ = bytes_of(admitted_ ? server_proof(token_, answer.nonce) : Proof{});
  deadline_ = Deadline(admitted_ ? Deadline::longest : Seconds(0));
}

void Session::serve_request() {
  const auto header = decode<RequestHeader>(input_);
  const std::string key = input_.substr(sizeof header, header.key_bytes);
  const std::string expected = input_.substr(sizeof header + key.size(), header.expected_bytes);
  const std::string value = input_.substr(input_.size() - header.value_bytes);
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
  output_ = bytes_of(ReplyHeader{value ? 1U : 0U, value ? checked_length(*value) : 0});
  if (value) output_ += *value;
  awaited_.reset();
  awaited_log_.reset();
  deadline_ = Deadline(Deadline::longest);
}

void Session::reply_with(const LogEntries& entries) {
  std::string all;
  for (const std::string& entry : entries) all.append(bytes_of(checked_length(entry))).append(entry);
  if (all.size() <= longest_string) return reply(all);
  socket_ = {};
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
  flush();
  if (!admitted_ && deadline_.passed()) socket_ = {};
}

void Session::flush() {
  if (output_.empty()) return;
  const ssize_t sent = send(socket_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    output_.erase(0, static_cast<std::size_t>(sent));
  } else if (!would_block()) {
    socket_ = {};
  }
}

}  // namespace lockstep::store_protocol
