// The stages of `lockstep qualify` that have a file of their own. The table in qualify.cpp gives their order.
#pragma once

#include "suites/qualify/qualification.hpp"

namespace lockstep::qualify {

/// Whether each host's NVIDIA GPUs are all there and usable. It drops the hosts that it rejects.
void gpu_stage(Qualification& qualification);
/// Whether the method needs GPUs, and a host of the job will fail that stage.
bool has_gpu_faults(const JobSettings& job, const Candidate& method);

/// On several hosts. It drops those that it rejects.
void links_stage(Qualification& qualification);
/// Writes down the hosts that the stages so far have rejected.
void rejected_hosts_stage(Qualification& qualification);
void check_stage(Qualification& qualification);
void bench_stage(Qualification& qualification);
/// The accumulation and weight-sync checks.
void audit_stage(Qualification& qualification);

void accumulation_stage(Qualification& qualification);
void train_stage(Qualification& qualification);
/// Refuses data that cannot be trained on, so that this shows before anything runs.
void check_training_data(const Settings& settings);

/// Only on this host, whose clock times all the ranks.
void reset_stage(Qualification& qualification);
/// For the stages that kill, in a run of that many ranks. A transfer of state needs two survivors.
int ranks_to_kill_among(int ranks);
/// Empty for this host, unless it was rejected or never was one of the job's.
std::string host_for_kills(const Cluster& cluster);
/// Throws `unsupported` if the method is unavailable here.
Availability probe_on_this_host(const MethodVariant& method);
/// Why what that found cannot have so many ranks; empty if it can.
std::string obstacle_on_this_host(const Availability& library, int ranks);

/// On one of the hosts that are left; on this one if it can.
void drill_stage(Qualification& qualification);

}  // namespace lockstep::qualify
