#include "collectives/transports/call_log.hpp"

#include <fmt/core.h>

namespace lockstep {

std::string Signature::text() const {
  if (collective == Collective::barrier)
    return count == 0 ? "barrier" : fmt::format("allocate of {} bytes", count);
  std::string text(name_of(collective));
  if (reduces(collective)) text += fmt::format("({})", name_of(op));
  const bool varies = has_blocks(collective) && !traits_of(collective).has_one_count;
  text += varies ? fmt::format(" of {}", name_of(type)) : fmt::format(" of {} {}", count, name_of(type));
  if (has_root(collective)) text += fmt::format(" with root {}", root);
  if (compression != Compression::none) {
    text += compression == Compression::float16 ? " sent as float16" : " sent as bfloat16";
  }
  return text;
}

std::string describe_mismatch(int rank, const LoggedCall& call, int peer, const LoggedCall& peer_call) {
  const std::string own = call.signature.text();
  const std::string other = peer_call.signature.text();
  if (call.number != peer_call.number) {
    return fmt::format(
        "ranks made different calls: in call {}, {}, rank {} got data from rank {}'s call {}, {}",
        call.ordinal(), own, rank, peer, peer_call.ordinal(), other);
  }
  if (own != other) {
    return fmt::format("ranks made different calls: call {} is {} on rank {}, but {} on rank {}",
                       call.ordinal(), own, rank, other, peer);
  }
  if (call.signature != peer_call.signature) {
    return fmt::format("ranks made different calls: ranks {} and {} gave call {}, {}, different {}", rank,
                       peer, call.ordinal(), own, reduces(call.signature.collective) ? "scales" : "counts");
  }
  return fmt::format("ranks made different calls: ranks {} and {} differed before call {}, {}", rank, peer,
                     call.ordinal(), own);
}

}  // namespace lockstep
