#include "collectives/transports/tree_meeting.hpp"

#include <set>

#include "collectives/transports/tcp/door.hpp"
#include "lib/fail.hpp"
#include "lib/range_tree.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

/// In place of a verdict: time is up, and each rank is to say whom it waits for.
constexpr const char* inquiry = "?";

/// One rank's part. Only a failure's verdict goes to the store, where the first one stands for all.
class TreeMeeting {
 public:
  TreeMeeting(const Meeting& meeting, const Arrival& self)
      : meeting_(meeting),
        path_(Branch{0, meeting.size}.path_to(meeting.rank)),
        deadline_(meeting.timeout),
        time_to_answer_(std::min(meeting.timeout / 4, Seconds(1))),
        arrivals_(static_cast<std::size_t>(path_.back().count), self) {}

  Roster attend() {
    Descriptor listener = listen_on(arrivals_[0].member.notices.with_port(0));
    arrivals_[0].door = Endpoint::of_socket(listener.get());
    meeting_.store.set(arrival_key(meeting_, meeting_.rank), arrivals_[0].encode());
    const auto [first, secret] = hear_from_first();

    // A rank that cannot be reached is named before the others' time is up.
    Door door(secret, meeting_.rank, std::move(listener), meeting_.timeout / 2);
    std::vector<Line> children;
    for (const Branch& child : path_.back().children()) children.push_back(dial(door, child, first));
    for (const Line& line : children) {
      move_bytes(line, POLLIN, &arrivals_[static_cast<std::size_t>(line.peer.position - meeting_.rank)],
                 static_cast<std::size_t>(line.peer.count) * sizeof(Arrival));
    }
    std::string verdict = meeting_.rank == 0 ? acceptance(secret, arrivals_) : ask_parent(door);
    for (const Line& line : children) move_bytes(line, POLLOUT, verdict.data(), verdict.size());
    return roster_in(meeting_, verdict);
  }

 private:
  struct Line {
    Branch peer;
    Descriptor socket;
  };

  std::pair<Arrival, std::string> hear_from_first() {
    const std::string secret_key = meeting_.prefix + "secret";
    if (meeting_.rank == 0) {
      std::string secret = random_token();
      meeting_.store.set(secret_key, secret);
      return {arrivals_[0], std::move(secret)};
    }
    const Arrival first = Arrival::decode(await_key(0, arrival_key(meeting_, 0)));
    // It is for the parent to tell the others, since rank 0 may not count this rank at all.
    if (const std::string verdict = refusal_of_misfit(first, arrivals_[0], meeting_.rank); !verdict.empty())
      throw_verdict(meeting_, verdict);
    return {first, await_key(0, secret_key)};
  }

  Line dial(const Door& door, const Branch& child, const Arrival& first) {
    const int peer = child.position;
    const Arrival arrival = Arrival::decode(await_key(peer, arrival_key(meeting_, peer)));
    if (const std::string verdict = refusal_of_misfit(first, arrival, peer); !verdict.empty())
      propose(peer, verdict);
    Line line{child};
    try {
      line.socket = door.dial({peer}, arrival.door);
    } catch (const Error& error) {
      propose(peer, refusal(peer, error.code(), error.what()));
    }
    if (!line.socket) lose(peer);
    return line;
  }

  std::string ask_parent(Door& door) {
    Line parent{path_[path_.size() - 2]};
    await(parent.peer.position, [&](const Deadline& slice) {
      while (true) {
        door.admit([&](Channel /*channel*/, Descriptor socket) { parent.socket = std::move(socket); });
        if (parent.socket || slice.passed()) return static_cast<bool>(parent.socket);
        std::vector<pollfd> watched;
        door.watch(watched);
        poll_for(watched, slice.left());
      }
    });
    move_bytes(parent, POLLOUT, arrivals_.data(), arrivals_.size() * sizeof(Arrival));
    std::string verdict(acceptance_bytes(meeting_.size), '\0');
    move_bytes(parent, POLLIN, verdict.data(), verdict.size());
    return verdict;
  }

  void move_bytes(const Line& line, short direction, void* data, std::size_t bytes) {
    const int fd = line.socket.get();
    std::span rest(static_cast<char*>(data), bytes);
    await(line.peer.position, [&](const Deadline& slice) {
      while (!rest.empty() && wait_until_ready(fd, direction, slice)) {
        const ssize_t moved = direction == POLLIN ? recv(fd, rest.data(), rest.size(), 0)
                                                  : send(fd, rest.data(), rest.size(), MSG_NOSIGNAL);
        if (moved == 0 || (moved < 0 && errno != EAGAIN)) lose(line.peer.position);
        rest = rest.subspan(static_cast<std::size_t>(std::max<ssize_t>(moved, 0)));
      }
      return rest.empty();
    });
  }

  std::string await_key(int peer, const std::string& key) {
    std::optional<std::string> value;
    await(peer, [&](const Deadline& slice) {
      value = meeting_.store.wait(key, slice.left());
      return value.has_value();
    });
    return value.value_or("");
  }

  /// Repeats an attempt that depends on the peer, and looks for a verdict in between.
  void await(int peer, FunctionRef<bool(const Deadline&)> attempt) {
    for (Seconds slice{0.004}; !attempt(Deadline(std::min(slice, deadline_.left())));
         slice = std::min(2 * slice, time_to_answer_ / 4)) {
      if (const auto verdict = meeting_.store.wait(verdict_key(meeting_), Seconds(0)))
        submit_to(peer, *verdict);
      if (deadline_.passed()) propose(peer, inquiry);
    }
  }

  [[noreturn]] void lose(int peer) {
    propose(peer, refusal(peer, ErrorCode::peer_lost,
                          fmt::format("rank {} went away while the group was forming", peer)));
  }

  [[noreturn]] void propose(int awaited, const std::string& verdict) {
    submit_to(awaited, meeting_.store.compare_and_swap(verdict_key(meeting_), "", verdict));
  }

  [[noreturn]] void submit_to(int awaited, const std::string& verdict) {
    if (verdict != inquiry) throw_verdict(meeting_, verdict);
    throw_verdict(meeting_,
                  meeting_.store.compare_and_swap(verdict_key(meeting_), inquiry, inquire(awaited)));
  }

  /// Follows the waits from rank to rank, as far as one that does not answer.
  std::string inquire(int awaited) {
    const auto key_of = [this](int rank) { return fmt::format("{}awaits/{}", meeting_.prefix, rank); };
    meeting_.store.set(key_of(meeting_.rank), std::to_string(awaited));
    int waiter = meeting_.rank;
    for (std::set<int> asked{waiter}; asked.insert(awaited).second;) {
      const auto answer = meeting_.store.wait(key_of(awaited), time_to_answer_);
      if (!answer) return refusal_of_absentee(meeting_, awaited);
      waiter = std::exchange(awaited, static_cast<int>(to_integer(*answer).value_or(0)));
    }
    return refusal(awaited, ErrorCode::timeout,
                   fmt::format("ranks {} and {} did not reach each other within {:g} s", waiter, awaited,
                               meeting_.timeout.count()));
  }

  const Meeting& meeting_;
  /// From the root to this rank.
  std::vector<Branch> path_;
  Deadline deadline_;
  Seconds time_to_answer_;
  /// Of this rank's branch.
  std::vector<Arrival> arrivals_;
};

}  // namespace

Roster meet_in_tree(const Meeting& meeting, const Arrival& self) {
  return TreeMeeting(meeting, self).attend();
}

}  // namespace lockstep
