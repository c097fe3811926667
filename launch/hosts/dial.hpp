#pragma once

#include "launch/messages/connection.hpp"
#include "launch/messages/join_info.hpp"
#include "lib/os/socket.hpp"

namespace lockstep::launch {

struct Connection {
  Channel channel;
  /// The two ends.
  Endpoint launcher;
  Endpoint own;
};

/// A proven channel to the first of the launcher's addresses that works from here. Fails with what happened
/// at each.
Connection dial(const Invitation& invitation);

}  // namespace lockstep::launch
