#include "launch/hosts/dial.hpp"

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {

// A launcher listens before it invites, so only an address that was silent is worth another try.
Connection dial(const Invitation& invitation) {
  const Deadline deadline(invitation.patience);
  for (Seconds span{0.5};; span *= 2) {
    std::vector<std::string> troubles;
    bool was_silent = false;
    for (const std::string& address : invitation.addresses) {
      const Endpoint launcher = Endpoint::parse(address);
      Descriptor socket = connect_to(launcher, Deadline(std::min(span, deadline.left())));
      if (!socket) {
        was_silent = was_silent || errno == ETIMEDOUT;
        troubles.push_back(fmt::format("{} ({})", address, errno_text(errno)));
        continue;
      }
      const Endpoint own = Endpoint::of_socket(socket.get());
      Channel channel(std::move(socket), invitation.token, Channel::Side::agent, invitation.patience);
      while (!channel.is_proven() && channel.trouble().empty()) {
        pollfd interest = channel.interest();
        poll_for({&interest, 1}, Channel::beat);
        channel.exchange();
      }
      if (channel.is_proven()) return {std::move(channel), launcher, own};
      troubles.push_back(fmt::format("{} ({})", address, channel.trouble()));
    }
    if (!was_silent || deadline.passed())
      fail(ErrorCode::peer_lost, "cannot reach the launcher at {}", join(troubles, " or "));
  }
}

}  // namespace lockstep::launch
