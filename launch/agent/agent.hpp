// An agent serves a pool on its host to a launcher elsewhere.
#pragma once

#include <functional>

#include "launch/job.hpp"
#include "launch/messages/join_info.hpp"
#include "launch/messages/protocol.hpp"

namespace lockstep::launch {

/// What an agent that joins by itself brings.
struct JoinOptions {
  int slots = 0;
  /// In place of the job's Options::address, if it is not empty.
  std::string address;
  /// Gets sentences for whoever started it.
  std::function<void(const std::string& sentence)> on_notice = [](const std::string&) {};
};

/// Serves one job, as run_job runs one. SIGINT, SIGTERM and SIGHUP are passed on to the ranks as SIGTERM, and
/// a second one kills them. It has `finished` if the job did, or went on without it.
Outcome serve_job(const JoinInfo& info, const JoinOptions& options = {});

/// The same for an agent that a launcher starts. A program that runs jobs on other hosts must have this
/// worker.
void agent_worker(const AgentTask& task);

}  // namespace lockstep::launch
