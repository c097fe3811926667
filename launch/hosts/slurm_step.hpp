// An agent is one task to Slurm, but runs the ranks of all the job's tasks on its node. Its step must
// therefore not inherit what the job asked for each task, or for all nodes together. Slurm passes that on in
// two ways:
//
// - sbatch and salloc leave it in variables, such as SLURM_GPUS_PER_TASK, which srun takes for its own flags.
//   No flag undoes them, so srun runs without them, and the agent gets them back.
// - The controller gives a step that asks for no GPUs the job's own request. So the step asks for as many as
//   the job has on that node, which only scontrol tells.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::launch {

/// The words with which `srun` starts `command`, such that the step gets all that the job has on that node.
/// Refuses if the job has asked for GPUs in such a way, and scontrol does not say where they are.
std::vector<std::string> step_with_whole_share(std::vector<std::string> srun, const std::string& node,
                                               const std::vector<std::string>& command);

using FlagsByNode = std::map<std::string, std::vector<std::string>>;

/// The flags of srun that ask for each node's GPUs, from what `scontrol --details show job` printed. A node
/// is left out if a step there inherits the right ones. Refuses a text that does not describe that job.
FlagsByNode gpu_flags_in(std::string_view description, const std::string& job);

}  // namespace lockstep::launch
