#include "collectives/network/bootstrap.hpp"

#include <cstring>
#include <set>

#include "collectives/stores/sliced_wait.hpp"
#include "collectives/transports/tcp/connector.hpp"
#include "lib/fail.hpp"
#include "lib/range_tree.hpp"
#include "lib/sealing.hpp"
#include "lib/text.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

/// Rank 0's part in a small group, where it reads every request from the store.
std::string decide(const BootstrapSettings& settings, const JoinRequest& self) {
  const Deadline deadline(settings.timeout);
  std::vector<JoinRequest> requests{self};
  for (int rank = 1; rank < settings.size; ++rank) {
    const auto bytes = wait_interruptibly(settings.store, request_key(settings, rank), deadline.left());
    if (!bytes) throw_refusal(settings, refusal_of_missing_rank(settings, rank));
    requests.push_back(JoinRequest::decode(*bytes));
    if (std::string decision = refusal_of_mismatch(self, requests.back(), rank); !decision.empty())
      return decision;
  }
  return acceptance(random_token(), requests);
}

std::string await_decision(const BootstrapSettings& settings, const JoinRequest& self) {
  settings.store.set(request_key(settings, settings.rank), self.encode());
  if (auto decision = wait_interruptibly(settings.store, decision_key(settings), settings.timeout))
    return *decision;
  for (int rank = 1; rank < settings.size; ++rank) {
    if (!settings.store.wait(request_key(settings, rank), Seconds(0)))
      return refusal_of_missing_rank(settings, rank);
  }
  return refusal_of_missing_rank(settings, 0);
}

/// In place of a decision: time is up, and each rank is to say whom it waits for.
constexpr const char* inquiry = "?";

/// One rank's part in a start-up in which no rank asks more of the store as the group grows. A rank finds
/// only its children there. Requests go up, and the list of members comes down, over connections that last
/// for the start-up, sealed with the group's secret. Only a failure's decision goes to the store, where the
/// first one stands for all.
class TreeBootstrap {
 public:
  TreeBootstrap(const BootstrapSettings& settings, const JoinRequest& self)
      : settings_(settings),
        path_(Branch{0, settings.size}.path_to(settings.rank)),
        deadline_(settings.timeout),
        time_to_answer_(std::min(settings.timeout / 4, Seconds(1))),
        requests_(static_cast<std::size_t>(path_.back().count), self) {}

  PeerTable run() {
    Descriptor listener = listen_on(requests_[0].member.notices.with_port(0));
    requests_[0].listener = Endpoint::of_socket(listener.get());
    settings_.store.set(request_key(settings_, settings_.rank), requests_[0].encode());
    const auto [first, secret] = read_rank_zero();
    secret_ = secret;

    // A rank that cannot be reached is named before the others' time is up.
    Connector connector(secret, settings_.rank, std::move(listener), settings_.timeout / 2);
    std::vector<Neighbour> children;
    for (const Branch& child : path_.back().children()) children.push_back(dial(connector, child, first));
    for (const Neighbour& neighbour : children) {
      const std::string branch =
          receive(neighbour, static_cast<std::size_t>(neighbour.peer.count) * sizeof(JoinRequest));
      std::memcpy(&requests_[static_cast<std::size_t>(neighbour.peer.position - settings_.rank)],
                  branch.data(), branch.size());
    }
    const std::string decision = settings_.rank == 0 ? acceptance(secret, requests_) : ask_parent(connector);
    for (const Neighbour& neighbour : children) send_to(neighbour, decision);
    return peers_in(settings_, decision);
  }

 private:
  struct Neighbour {
    Branch peer;
    Descriptor socket;
  };

  std::pair<JoinRequest, std::string> read_rank_zero() {
    const std::string secret_key = settings_.prefix + "secret";
    if (settings_.rank == 0) {
      std::string secret = random_token();
      settings_.store.set(secret_key, secret);
      return {requests_[0], std::move(secret)};
    }
    const JoinRequest first = JoinRequest::decode(await_key(0, request_key(settings_, 0)));
    // It is for the parent to tell the others, since rank 0 may not count this rank at all.
    if (const std::string decision = refusal_of_mismatch(first, requests_[0], settings_.rank);
        !decision.empty())
      throw_refusal(settings_, decision);
    return {first, await_key(0, secret_key)};
  }

  Neighbour dial(const Connector& connector, const Branch& child, const JoinRequest& first) {
    const int peer = child.position;
    const JoinRequest request = JoinRequest::decode(await_key(peer, request_key(settings_, peer)));
    if (const std::string decision = refusal_of_mismatch(first, request, peer); !decision.empty())
      propose(peer, decision);
    Neighbour neighbour{child};
    try {
      neighbour.socket = connector.dial({peer}, request.listener);
    } catch (const Error& error) {
      propose(peer, refusal(peer, error.code(), error.what()));
    }
    if (!neighbour.socket) lose(peer);
    return neighbour;
  }

  std::string ask_parent(Connector& connector) {
    Neighbour parent{path_[path_.size() - 2]};
    await(parent.peer.position, [&](const Deadline& slice) {
      while (true) {
        connector.admit([&](Channel /*channel*/, Descriptor socket) { parent.socket = std::move(socket); });
        if (parent.socket || slice.passed()) return static_cast<bool>(parent.socket);
        std::vector<pollfd> watched;
        connector.watch(watched);
        poll_for(watched, slice.left());
      }
    });
    send_to(parent,
            {reinterpret_cast<const char*>(requests_.data()), requests_.size() * sizeof(JoinRequest)});
    return receive(parent, acceptance_bytes(settings_.size));
  }

  /// One message goes each way between two neighbours, so this tells it from all others.
  static std::string label_of(int sender, int receiver) { return fmt::format("{} to {}", sender, receiver); }

  void send_to(const Neighbour& neighbour, std::string_view message) {
    std::string sealed = seal(secret_, label_of(settings_.rank, neighbour.peer.position), message);
    move_bytes(neighbour, POLLOUT, sealed);
  }

  std::string receive(const Neighbour& neighbour, std::size_t bytes) {
    const int peer = neighbour.peer.position;
    std::string sealed(bytes + seal_bytes, '\0');
    move_bytes(neighbour, POLLIN, sealed);
    if (auto message = unseal(secret_, label_of(peer, settings_.rank), sealed)) return std::move(*message);
    propose(peer,
            refusal(peer, ErrorCode::aborted,
                    fmt::format("what rank {} sent rank {} was changed on the way", peer, settings_.rank)));
  }

  void move_bytes(const Neighbour& neighbour, short direction, std::span<char> rest) {
    const int fd = neighbour.socket.get();
    await(neighbour.peer.position, [&](const Deadline& slice) {
      while (!rest.empty() && wait_until_ready(fd, direction, slice)) {
        const ssize_t moved = direction == POLLIN ? recv(fd, rest.data(), rest.size(), 0)
                                                  : send(fd, rest.data(), rest.size(), MSG_NOSIGNAL);
        if (moved == 0 || (moved < 0 && errno != EAGAIN)) lose(neighbour.peer.position);
        rest = rest.subspan(static_cast<std::size_t>(std::max<ssize_t>(moved, 0)));
      }
      return rest.empty();
    });
  }

  std::string await_key(int peer, const std::string& key) {
    std::optional<std::string> value;
    await(peer, [&](const Deadline& slice) {
      value = settings_.store.wait(key, slice.left());
      return value.has_value();
    });
    return value.value_or("");
  }

  /// Repeats an attempt that depends on the peer, and looks for a decision in between.
  void await(int peer, FunctionRef<bool(const Deadline&)> attempt) {
    for (Seconds slice{0.004}; !attempt(Deadline(std::min(slice, deadline_.left())));
         slice = std::min(2 * slice, time_to_answer_ / 4)) {
      if (const auto decision = settings_.store.wait(decision_key(settings_), Seconds(0)))
        obey(peer, *decision);
      throw_if_interrupted();
      if (deadline_.passed()) propose(peer, inquiry);
    }
  }

  [[noreturn]] void lose(int peer) {
    propose(peer, refusal(peer, ErrorCode::peer_lost,
                          fmt::format("rank {} went away while the group was forming", peer)));
  }

  [[noreturn]] void propose(int awaited, const std::string& decision) {
    obey(awaited, settings_.store.compare_and_swap(decision_key(settings_), "", decision));
  }

  [[noreturn]] void obey(int awaited, const std::string& decision) {
    if (decision != inquiry) throw_refusal(settings_, decision);
    throw_refusal(settings_,
                  settings_.store.compare_and_swap(decision_key(settings_), inquiry, inquire(awaited)));
  }

  /// Follows the waits from rank to rank, as far as one that does not answer.
  std::string inquire(int awaited) {
    const auto key_of = [this](int rank) { return fmt::format("{}awaits/{}", settings_.prefix, rank); };
    settings_.store.set(key_of(settings_.rank), std::to_string(awaited));
    int waiter = settings_.rank;
    for (std::set<int> asked{waiter}; asked.insert(awaited).second;) {
      const auto answer = settings_.store.wait(key_of(awaited), time_to_answer_);
      if (!answer) return refusal_of_missing_rank(settings_, awaited);
      waiter = std::exchange(awaited, static_cast<int>(to_integer(*answer).value_or(0)));
    }
    return refusal(awaited, ErrorCode::timeout,
                   fmt::format("ranks {} and {} did not reach each other within {:g} s", waiter, awaited,
                               settings_.timeout.count()));
  }

  const BootstrapSettings& settings_;
  /// From the root to this rank.
  std::vector<Branch> path_;
  Deadline deadline_;
  Seconds time_to_answer_;
  /// Of this rank's branch.
  std::vector<JoinRequest> requests_;
  std::string secret_;
};

}  // namespace

PeerTable bootstrap(const BootstrapSettings& settings, PeerInfo self) {
  const JoinRequest request = JoinRequest::of(settings, self);
  if (needs_tree(settings.size)) return TreeBootstrap(settings, request).run();
  if (settings.rank != 0) return peers_in(settings, await_decision(settings, request));
  const std::string decision = decide(settings, request);
  settings.store.set(decision_key(settings), decision);
  return peers_in(settings, decision);
}

}  // namespace lockstep
