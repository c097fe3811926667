#include "collectives/communicator/environment.hpp"

#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::detail {
namespace {

std::string required(const char* name) {
  const auto value = environment_variable(name);
  if (!value) refuse("this process has a rank, but {} is not set; start it with `lockstep run`", name);
  return *value;
}

int required_integer(const char* name, int least, int most) {
  const std::string text = required(name);
  const auto value = to_integer(text);
  if (!value || *value < least || *value > most) {
    refuse("{} is '{}', but must be a whole number from {} to {}", name, text, least, most);
  }
  return static_cast<int>(*value);
}

}  // namespace

Options with_environment(Options options) {
  const auto fill = [](std::string& field, const char* name) {
    if (field.empty()) field = environment_variable(name).value_or("");
  };
  fill(options.method, "LOCKSTEP_METHOD");
  fill(options.address, "LOCKSTEP_ADDRESS");
  fill(options.plugin, "LOCKSTEP_PLUGIN");
  fill(options.library, "LOCKSTEP_LIBRARY");
  fill(options.host, "LOCKSTEP_HOST");
  fill(options.tuning, "LOCKSTEP_TUNING");
  if (const auto text = environment_variable("LOCKSTEP_TIMEOUT"); text && !options.timeout) {
    const auto seconds = to_number(*text);
    if (!seconds || !(*seconds > 0))
      refuse("LOCKSTEP_TIMEOUT is '{}', but must be a number of seconds above 0", *text);
    options.timeout = std::chrono::duration<double>(*seconds);
  }
  return options;
}

Membership membership_from_environment(const Options& options, bool may_be_late) {
  const char* rank_name = environment_variable("LOCKSTEP_RANK") ? "LOCKSTEP_RANK" : "LOCKSTEP_PLUGIN_RANK";
  if (!environment_variable(rank_name)) return {};
  const int size = required_integer("LOCKSTEP_SIZE", 1, max_ranks);
  const int rank = required_integer(rank_name, 0, may_be_late ? INT32_MAX : size - 1);
  return {rank, size,
          Store::connect(required("LOCKSTEP_STORE"), required("LOCKSTEP_TOKEN"),
                         options.timeout.value_or(default_timeout))};
}

void refuse_false_solitude(const std::string& method) {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "WORLD_SIZE"}) {
    const auto size = to_integer(environment_variable(name).value_or("1")).value_or(1);
    if (size > 1) {
      refuse(
          "the launcher started {0} processes ({1}={0}), but on method '{2}' each would be a world of one; "
          "start them with `lockstep run`, or use the MPI method that matches the launcher",
          size, name, method);
    }
  }
}

}  // namespace lockstep::detail
