#include "launch/job_services.hpp"

#include <unistd.h>

#include <filesystem>

#include "collectives/stores/etcd.hpp"
#include "launch/hosts/host_list.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/os/machine.hpp"
#include "lib/results/secrets.hpp"
#include "lib/token.hpp"

namespace lockstep::launch {
namespace {

/// A short timeout is meant for peers in a collective, and should not make a busy host look dead.
constexpr Seconds least_silence_limit{5};

/// Options::address if it is set; otherwise loopback, unless the job names another host.
ListenAddresses choose_listen_addresses(const Job& job) {
  const auto only = [](const std::string& address) {
    const Endpoint endpoint = Endpoint::resolve(address, 0);
    return ListenAddresses{endpoint, {endpoint}};
  };
  const std::vector<HostSlots>& hosts = job.cluster.hosts;
  if (!job.options.address.empty() && (takes_joiners(job) || !hosts.empty()))
    return only(choose_address(job.options.address));
  if (std::ranges::all_of(hosts, is_loopback_name, &HostSlots::name)) return only("127.0.0.1");

  std::vector<Endpoint> addresses;
  for (const Interface& interface : local_interfaces()) {
    if (!interface.address.is_loopback()) addresses.push_back(interface.address);
  }
  if (addresses.empty()) return only("127.0.0.1");
  const bool has_ipv6 = addresses.back().address()->sa_family == AF_INET6;
  return {Endpoint::resolve(has_ipv6 ? "::" : "0.0.0.0", 0), addresses};
}

/// ssh passes no variables on. Which devices are visible is each host's own affair, and the other two name
/// the job from which this one was started.
Variables variables_for_other_hosts() {
  Variables variables = tuning_variables();
  std::erase_if(variables, [](const auto& variable) {
    const std::string& name = variable.first;
    return name == "CUDA_VISIBLE_DEVICES" || name == "NCCL_COMM_ID" ||
           name.ends_with("_precondition_transports");
  });
  return variables;
}

}  // namespace

JobServices::JobServices(const Job& job, std::optional<Availability> plugin)
    : job_(job),
      plugin_(std::move(plugin)),
      token_(random_token()),
      addresses_(choose_listen_addresses(job)),
      store_(job.cluster.store.empty() ? Store::serve(addresses_.bound.text(), token_)
                                       : Store::connect(job.cluster.store, token_, timeout_of(job))) {
  if (job.on_store) job.on_store(store_);
}

JobServices::~JobServices() {
  if (!keeps_store_) end_job(*store_);
}

std::string JobServices::store_address(const Endpoint& host) const {
  if (!job_.cluster.store.empty()) return job_.cluster.store;
  return host.with_port(Endpoint::parse(store_->address()).port()).text();
}

PoolSetup JobServices::setup_with(const std::string& store) const {
  // One core would starve NCCL's proxy thread. Only the rank knows its GPU, so it pins itself.
  const bool has_gpus = plugin_ && plugin_->gpus > 0;
  PoolSetup setup{.command = job_.command,
                  .variables = variables_of(job_.options),
                  .rank_variable = plugin_ ? "LOCKSTEP_PLUGIN_RANK" : "LOCKSTEP_RANK",
                  .pin = job_.pin && !has_gpus,
                  .output_is_terminal = !job_.on_line && isatty(STDOUT_FILENO) != 0,
                  .errors_are_terminal = !job_.on_line && isatty(STDERR_FILENO) != 0,
                  .is_elastic = job_.elastic.has_value(),
                  .vendor = plugin_ && !plugin_->launcher.empty() ? plugin_ : std::nullopt};
  Variables& variables = setup.variables;
  variables.insert(variables.end(),
                   {{"LOCKSTEP_SIZE", std::to_string(job_.ranks)}, {"LOCKSTEP_STORE", store}});
  if (job_.pin && has_gpus) variables.emplace_back("LOCKSTEP_PIN_NEAR_GPU", "1");
  variables.insert(variables.end(), job_.variables.begin(), job_.variables.end());
  return setup;
}

PoolSetup JobServices::local_setup() const {
  PoolSetup setup = setup_with(store_address(addresses_.reachable.front()));
  setup.variables.emplace_back("LOCKSTEP_TOKEN", token_);
  // A vendor's launcher that stays on this host may see them all, and some may be meant for it.
  setup.inherited = std::exchange(setup.variables, {});
  // Reading a terminal from outside its foreground group would stop the rank.
  setup.pass_input = job_.pass_input && isatty(STDIN_FILENO) == 0;
  return setup;
}

// It leaves out the token, which the agent has already.
OpenPool JobServices::describe_for_agent(const std::string& dialled) const {
  const std::string store = store_address(Endpoint::resolve(dialled, 0));
  std::error_code no_folder;
  OpenPool pool{.setup = setup_with(store),
                .program = executable_path(),
                .folder = std::filesystem::current_path(no_folder),
                .gather = job_.gather,
                .network = job_.options.address,
                .store = store,
                .silence_limit = std::max(timeout_of(job_), least_silence_limit),
                .outlives_launcher = outlives_launcher(job_)};
  pool.setup.inherited = variables_for_other_hosts();
  return pool;
}

}  // namespace lockstep::launch
