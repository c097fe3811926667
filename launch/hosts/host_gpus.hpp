// The NVIDIA GPUs that a host has, that it should offer this job, and that work.
#pragma once

#include "collectives/methods/methods.hpp"
#include "launch/hosts/cluster.hpp"

namespace lockstep::launch {

struct HostGpus {
  std::string host;
  /// What the kernel shows, which in a container or a batch job includes the GPUs of others.
  int present = 0;
  /// How many of them this job should be able to use.
  int granted = 0;
  int usable = 0;
  /// Why CUDA finds none.
  std::string trouble;
  /// What the method that was asked about found there.
  Availability library;
  /// Of the first GPU, or 0 if that is not known.
  std::uint64_t free_bytes = 0;
};

/// Sets `present` and `granted`, from this process's variables and from /sys, /proc and /dev under `root`.
HostGpus count_gpus(const std::string& root = "");

/// This host's whole answer. `options.method` is one that needs GPUs, or empty.
HostGpus examine_gpus(const Options& options);

/// The hosts that cannot use all that they were granted, have fewer than another, or lack the library that
/// another has. One with no sign of a GPU is at fault only if `all_need_gpus`.
std::vector<HostFailure> find_gpu_faults(const std::vector<HostGpus>& hosts, bool all_need_gpus);

/// Of those hosts that are in the cluster, or of this one if that is all there is.
int count_usable_gpus(const std::vector<HostGpus>& hosts, const Cluster& cluster);

}  // namespace lockstep::launch
