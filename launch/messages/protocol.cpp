#include "launch/messages/protocol.hpp"

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {

std::string version_name() {
  return fmt::format("Lockstep {} (protocol {})", LOCKSTEP_VERSION, protocol_number);
}

std::string describe_version_mismatch(std::string_view theirs) {
  return fmt::format("it runs {}, and this is {}; every host needs the same version", printable(theirs),
                     version_name());
}

}  // namespace lockstep::launch
