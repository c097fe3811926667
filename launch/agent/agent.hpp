// An agent starts one host's ranks for a launcher elsewhere, and relays all that becomes of them.
#pragma once

#include <functional>

#include "launch/job.hpp"
#include "launch/messages/join_info.hpp"

namespace lockstep::launch {

/// What an agent that joins by itself brings.
struct Offer {
  int slots = 0;
  /// In place of the job's Options::address, if it is not empty.
  std::string address;
  /// Gets sentences for whoever started it.
  std::function<void(const std::string& sentence)> on_news;
};

/// Serves one job, as run_job runs one. SIGINT, SIGTERM and SIGHUP are passed on to the ranks as SIGTERM, and
/// a second one kills them. It has `finished` if the job did, or went on without it.
Outcome attend(const Invitation& invitation, const Offer& offer);

}  // namespace lockstep::launch
