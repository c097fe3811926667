#include "collectives/network/monitor.hpp"

#include <ctime>

#include "lib/fail.hpp"

namespace lockstep {

Monitor::Monitor(const PeerTable& peers, Descriptor socket, Seconds timeout)
    : peers_(peers), socket_(std::move(socket)), timeout_(timeout) {}

void Monitor::post(int peer, Notice& notice) const noexcept {
  notice.from = peers_.rank;
  notice.proof = notice.proof_for(peers_.secret, peer);
  const Endpoint& target = peers_[peer].notices;
  // A lost notice costs only time or detail: the wait that it would have ended has a deadline.
  sendto(socket_.get(), &notice, sizeof notice, MSG_NOSIGNAL, target.address(), target.length());
}

void Monitor::post_to_all(Notice& notice) const noexcept {
  for (int peer = 0; peer < peers_.size(); ++peer) {
    if (peer != peers_.rank) post(peer, notice);
  }
}

bool Monitor::receive(Notice& notice) const {
  constexpr int most_invalid = 256;
  for (int i = 0; i < most_invalid; ++i) {
    const ssize_t got = recv(socket_.get(), &notice, sizeof notice, 0);
    if (got < 0) return false;
    if (got == sizeof notice && same_proof(notice.proof, notice.proof_for(peers_.secret, peers_.rank)))
      return true;
  }
  return false;
}

void Monitor::hear_of_failure(const Notice& notice) {
  // A mismatch belongs to the call that it is in, so a rank that lags may first finish the sound ones.
  if (notice.call.number <= call().number) {
    adopt(notice);
  } else if (!upcoming_) {
    upcoming_ = {notice, Deadline(std::min(timeout_ / 2, Seconds(2)))};
  }
}

void Monitor::adopt(Notice notice) {
  // Peers must not see this rank go before they hear why, and the finder may not have reached them yet.
  // In a very large group that would flood the network, so there a peer may blame the wrong rank.
  constexpr int most_ranks_that_relay = 256;
  const auto code = static_cast<ErrorCode>(notice.tag);
  const bool differs_from_us = code == ErrorCode::mismatch && notice.peer == peers_.rank;
  const Error error(code, notice.text.data(), differs_from_us ? notice.finder : notice.peer);
  if (remember(error) && peers_.size() <= most_ranks_that_relay) post_to_all(notice);
}

void Monitor::fail_early() {
  if (!upcoming_) return;
  adopt(upcoming_->notice);
  handle_notices();
}

void Monitor::handle(const Notice& notice, int awaited) {
  const LoggedCall* own = log_.find(notice.call.number);
  if (notice.kind == Notice::Kind::failure) {
    hear_of_failure(notice);
  } else if (own != nullptr && own->chain != notice.call.chain) {
    const std::string text = describe_mismatch(peers_.rank, *own, notice.from, notice.call);
    announce(Error(ErrorCode::mismatch, text, notice.from), own->number);
  } else if (notice.kind == Notice::Kind::question) {
    Notice answer{.kind = Notice::Kind::answer, .peer = awaited, .tag = notice.tag, .call = call()};
    post(notice.from, answer);
  } else if (notice.tag == question_) {
    answer_ = notice.peer;
  }
}

void Monitor::handle_notices(int awaited) {
  Notice notice;
  while (!failed_ && receive(notice)) handle(notice, awaited);
  if (upcoming_ && (upcoming_->notice.call.number <= call().number || upcoming_->wait_limit.passed())) {
    adopt(upcoming_->notice);
  }
  if (!failed_) return;
  const std::scoped_lock lock(failure_mutex_);
  throw Error(*failure_);
}

void Monitor::handle_notices_if_due() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (now.tv_nsec == handled_at_) return;
  handled_at_ = now.tv_nsec;
  handle_notices();
}

void Monitor::ask(int peer) {
  answer_.reset();
  Notice question{.tag = ++question_, .call = call()};
  post(peer, question);
}

void Monitor::lost(int peer) {
  handle_notices();
  fail_early();
  blame(peer, ErrorCode::peer_lost, "rank {} (process {}) has died or left, and rank {} still needed it",
        peer, peers_[peer].pid, peers_.rank);
}

std::optional<int> Monitor::awaited_by(int peer, int awaited) {
  const Deadline wait_limit(std::clamp(timeout_ / 4, Seconds(0.25), Seconds(1)));
  ask(peer);
  do {
    pollfd entry{socket_.get(), POLLIN, 0};
    poll_for({&entry, 1}, Seconds(0.005));
    handle_notices(awaited);
  } while (!answer_ && !wait_limit.passed());
  return answer_;
}

void Monitor::timed_out(int awaited) {
  std::vector<bool> visited(peers_.members.size());
  visited[static_cast<std::size_t>(peers_.rank)] = true;
  int suspect = awaited;
  while (!visited[static_cast<std::size_t>(suspect)]) {
    visited[static_cast<std::size_t>(suspect)] = true;
    const int next = awaited_by(suspect, awaited).value_or(nobody);
    if (next == nobody) {
      blame(suspect, ErrorCode::timeout,
            "rank {} (process {}) is stopped, or has not made the call: rank {} timed out after {:g} s",
            suspect, peers_[suspect].pid, peers_.rank, timeout_.count());
    }
    suspect = next;
  }
  blame(awaited, ErrorCode::timeout,
        "rank {} timed out after {:g} s waiting for rank {}: ranks wait for each other, or the link is down",
        peers_.rank, timeout_.count(), awaited);
}

void Monitor::refuse_message(int peer, const std::string& reason) {
  announce(Error(ErrorCode::mismatch, reason, peer), call().number + 1);
  throw Error(ErrorCode::mismatch, reason, peer);
}

bool Monitor::remember(const Error& error) {
  const std::scoped_lock lock(failure_mutex_);
  if (failure_) return false;
  failure_ = error;
  failed_ = true;
  return true;
}

void Monitor::poison(const Error& error) noexcept {
  // Only the thread in the call finds a mismatch, so only then may the log be read.
  announce(error, error.code() == ErrorCode::mismatch ? call().number : 0);
}

void Monitor::announce(const Error& error, std::uint64_t call_number) noexcept {
  if (!remember(error)) return;
  // To the others, what went wrong on this rank alone is an abort by it.
  const bool is_local = error.peer() == nobody;
  Notice notice{.kind = Notice::Kind::failure,
                .peer = is_local ? peers_.rank : error.peer(),
                .tag = static_cast<std::uint32_t>(is_local ? ErrorCode::aborted : error.code()),
                .call = {.number = call_number},
                .finder = peers_.rank};
  const std::string text =
      is_local ? fmt::format("rank {} failed: {}", peers_.rank, error.what()) : error.what();
  text.copy(notice.text.data(), notice.text.size() - 1);
  post_to_all(notice);
}

}  // namespace lockstep
