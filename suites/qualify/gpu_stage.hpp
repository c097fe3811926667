// The first stage of `lockstep qualify`: whether each host's NVIDIA GPUs are all there and usable.
#pragma once

#include "suites/qualify/qualification.hpp"

namespace lockstep::cli {

/// Whether the method needs GPUs, and a host of the job will fail this stage.
bool has_gpu_faults(const CommonFlags& common, const Method& method);

/// Takes the hosts that it rejects and their ranks out of `common`. `methods` are
/// those to qualify, available or not.
void gpu_stage(Qualification& qualification, const std::vector<Method>& methods, CommonFlags& common);

}  // namespace lockstep::cli
