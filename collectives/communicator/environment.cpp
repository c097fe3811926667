#include "collectives/communicator/environment.hpp"

#include "collectives/communicator/rendezvous.hpp"
#include "collectives/methods/methods.hpp"
#include "collectives/stores/etcd.hpp"
#include "lib/fail.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::detail {
namespace {

std::string required(const char* name) {
  const auto value = environment_variable(name);
  if (!value) refuse("this process has a rank, but {} is not set; start it with `lockstep run`", name);
  return *value;
}

/// Empty for loopback.
std::string address_towards_store(const std::string& store) {
  const std::string address =
      is_etcd(store) ? address_towards_etcd(store) : address_towards(Endpoint::parse(store));
  return address.empty() || Endpoint::resolve(address, 0).is_loopback() ? "" : address;
}

constexpr std::string_view matching_launchers =
    "start it with that library's launcher, which `lockstep methods` shows, or with `srun --mpi=...`; "
    "shm, tcp, gloo and nccl run under any";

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

Membership membership_from_environment(Options& options, bool may_be_late) {
  if (const auto launch = foreign_launch()) {
    const Rendezvous met = meet_under(*launch, options);
    if (options.address.empty()) options.address = met.address;
    return {launch->rank, launch->size, met.store};
  }
  if (!is_under_our_launcher()) return {};
  const char* rank_name = environment_variable("LOCKSTEP_RANK") ? "LOCKSTEP_RANK" : "LOCKSTEP_PLUGIN_RANK";
  required("LOCKSTEP_SIZE");
  const int size = launchers_integer("LOCKSTEP_SIZE", 1, max_ranks);
  const int rank = launchers_integer(rank_name, 0, may_be_late ? INT32_MAX : size - 1);
  const std::string address = required("LOCKSTEP_STORE");
  auto store = Store::connect(address, required("LOCKSTEP_TOKEN"), options.timeout.value_or(default_timeout));
  if (options.address.empty()) options.address = address_towards_store(address);
  return {rank, size, std::move(store)};
}

bool leaves_world_to_library(const Options& options) {
  const auto launch = foreign_launch();
  const auto library = launch ? library_with_own_launcher(options) : std::nullopt;
  if (!library) return false;
  // Asked without a launcher that it knows, an MPI may end the process.
  if (!launch->suits(*library)) {
    refuse("{} started {} ranks, but {}, the library of method '{}', cannot learn its world from there; {}",
           launch->name, launch->size, *library, find_method(options).name, matching_launchers);
  }
  return true;
}

void refuse_false_solitude(const std::string& method, int size) {
  if (const auto launch = foreign_launch(); launch && launch->size != size) {
    refuse("{} started {} ranks, but the library of method '{}' sees a world of {}; {}", launch->name,
           launch->size, method, size, matching_launchers);
  }
  if (size > 1) return;
  refuse_unknown_launcher();
  refuse_larger_world_size();
}

}  // namespace lockstep::detail
