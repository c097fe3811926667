#include "collectives/launch/vendor_command.hpp"

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::launch {
namespace {

Process::Setup open_mpi(const std::string& launcher, int ranks) {
  // It learns from the slots whether ranks must yield their cores while they wait.
  const std::string slots = fmt::format("localhost:{}", usable_cores());
  return {.command = {launcher, "--host", slots, "--oversubscribe", "--bind-to", "none", "-n",
                      std::to_string(ranks)},
          .variables = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                        {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                        // Version 4 will not start without ssh otherwise, even on one host.
                        {"OMPI_MCA_plm_rsh_agent", "false"},
                        // It would sleep between signals to ranks that we have ended already.
                        {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
                        {"PRTE_MCA_odls_base_sigkill_timeout", "0"}}};
}

/// The MPI standard's own form, with settings that only the Hydra of MPICH and Intel MPI reads.
Process::Setup standard(const std::string& launcher, int ranks) {
  return {.command = {launcher, "-n", std::to_string(ranks)},
          .variables = {{"HYDRA_RMK", "user"},
                        {"HYDRA_LAUNCHER", "fork"},
                        {"I_MPI_HYDRA_BOOTSTRAP", "fork"},
                        {"I_MPI_PIN", "off"}}};
}

}  // namespace

Process::Setup vendor_command(const Availability& vendor, int ranks, bool is_elastic) {
  const bool is_open_mpi = vendor.library.starts_with("Open MPI");
  Process::Setup setup = (is_open_mpi ? open_mpi : standard)(vendor.launcher, ranks);
  if (is_open_mpi && is_elastic) setup.command.insert(setup.command.end(), {"--with-ft", "ulfm"});
  std::erase_if(setup.variables, [](const auto& variable) {
    return environment_variable(variable.first.c_str()).has_value();
  });
  setup.cleans_up = true;
  return setup;
}

}  // namespace lockstep::launch
