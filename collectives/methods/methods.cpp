#include "collectives/engines/methods.hpp"

#include <algorithm>

#include "collectives/engines/native.hpp"
#include "collectives/engines/own_launcher.hpp"
#include "collectives/engines/plugin/child.hpp"
#include "collectives/engines/plugin/plugin_engine.hpp"
#include "collectives/plans/algorithms.hpp"
#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/interfaces.hpp"
#include "lib/os/machine.hpp"
#include "lib/results/record.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

const std::vector<Vendor>& vendors() {
  static const std::vector<Vendor> all = {
      {"mpi", {}, LOCKSTEP_FILES_MPI, "PMPI_Init", "Open MPI (libopenmpi-dev)"},
      {"mpich", {}, LOCKSTEP_FILES_MPICH, "PMPI_Init", "MPICH (libmpich-dev)"},
      {"gloo",
       {"ring", "ring_chunked", "halving_doubling", "bcube"},
       LOCKSTEP_FILES_GLOO,
       nullptr,
       "Gloo (libgloo-dev)"},
      {"nccl",
       {},
       LOCKSTEP_FILES_NCCL,
       "ncclGetUniqueId",
       "the CUDA toolkit and NCCL 2.18 or later",
       "nvidia/nccl/lib"},
  };
  return all;
}

const Vendor* find_vendor(std::string_view engine) {
  const auto found = std::ranges::find(vendors(), engine, &Vendor::engine);
  return found != vendors().end() ? &*found : nullptr;
}

void add_engine(std::vector<Method>& methods, const std::string& engine,
                const std::vector<std::string>& algorithms, const std::string& plugin) {
  methods.push_back({engine, engine, "", plugin});
  for (const std::string& algorithm : algorithms) {
    methods.push_back({fmt::format("{}:{}", engine, algorithm), engine, algorithm, plugin});
  }
}

std::vector<Method> built_in_methods() {
  std::vector<std::string> algorithms;
  for (const Algorithm& algorithm : all_algorithms()) algorithms.emplace_back(algorithm.name);
  std::vector<Method> methods;
  for (const char* engine : {"shm", "tcp"}) add_engine(methods, engine, algorithms, "");
  for (const Vendor& vendor : vendors()) {
    add_engine(methods, std::string(vendor.engine), vendor.algorithms, plugin_file(vendor));
  }
  return methods;
}

std::optional<Method> named(const std::vector<Method>& methods, const std::string& name) {
  const auto found = std::ranges::find(methods, name, &Method::name);
  return found != methods.end() ? std::optional(*found) : std::nullopt;
}

std::vector<Method> plugin_methods(const Options& options) {
  const std::vector<Method> built_in = built_in_methods();
  // The library belongs to the method in use, which may not be the plug-in's.
  const Plugin plugin = Plugin::load(options.plugin, named(built_in, options.method) ? "" : options.library);
  if (named(built_in, plugin.table.name)) {
    refuse("the plug-in {} calls itself '{}', as a built-in method does; give it another name",
           options.plugin, plugin.table.name);
  }
  std::vector<Method> methods;
  add_engine(methods, plugin.table.name, plugin.algorithms, options.plugin);
  return methods;
}

Plugin load(const Method& method, const Options& options) {
  const Vendor* vendor = find_vendor(method.engine);
  return vendor != nullptr ? Plugin::load(*vendor, options.library)
                           : Plugin::load(method.plugin, options.library);
}

Plugin load_for_use(const Method& method, const Options& options) {
  // A vendor's sockets and shared memory would take the number of a closed stream, now or at any later call.
  fill_standard_streams();
  try {
    Plugin plugin = load(method, options);
    plugin.recovery = describe(plugin).recovery;
    return plugin;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    fail(ErrorCode::unsupported, "the method {} is unavailable: {}", method.name, error.what());
  }
}

Record examine(const Method& method, const Options& options) {
  Record facts;
  try {
    const Library library = describe(load(method, options));
    facts.set("library", library.name).set("path", library.path).set("version", library.version);
    facts.set("creates", library.recovery.creates).set("shrinks", library.recovery.shrinks);
    facts.set("takes_device_buffers", library.takes_device_buffers).set("gpus", library.gpus);
    if (library.launchers.empty()) return facts;
    if (const auto launcher = find_launcher(library.path, library.launchers)) {
      return facts.set("launcher", *launcher);
    }
    return facts.set("reason", fmt::format("its launcher ({}) is neither beside {} nor on PATH",
                                           join(library.launchers, " or "), library.path));
  } catch (const Error& error) {
    return facts.set(error.code() == ErrorCode::invalid_argument ? "refusal" : "reason", error.what());
  }
}

}  // namespace

std::vector<Method> all_methods(const Options& options) {
  std::vector<Method> methods = built_in_methods();
  if (options.plugin.empty()) return methods;
  for (Method& method : plugin_methods(options)) methods.push_back(std::move(method));
  return methods;
}

Method find_method(const Options& options) {
  if (options.method.empty()) return options.plugin.empty() ? Method{} : plugin_methods(options).front();
  const std::vector<Method> methods = all_methods(options);
  if (const auto method = named(methods, options.method)) return *method;
  std::vector<std::string> names;
  names.reserve(methods.size());
  for (const Method& method : methods) names.push_back(method.name);
  refuse("unknown method '{}'; the methods are {}", options.method, join(names, ", "));
}

Availability probe(const Method& method, const Options& options) {
  if (method.plugin.empty()) {
    const std::string path = module_path(reinterpret_cast<const void*>(&make_native_engine));
    return {.available = true,
            .library = "Lockstep",
            .path = path,
            .version = LOCKSTEP_VERSION,
            .recovery = {.creates = true}};
  }
  Record facts;
  try {
    // A short timeout is meant for peers, and should not make a library on a slow disk look absent.
    const Deadline deadline(std::max(options.timeout.value_or(default_timeout), default_timeout));
    facts = Record::parse(ask_child([&] { return examine(method, options).json(); }, deadline));
  } catch (const Error& error) {
    facts.set("reason", error.what());
  }
  if (facts.has("refusal")) refuse("{}", facts.text("refusal"));
  const auto field = [&](std::string_view key) { return facts.has(key) ? facts.text(key) : ""; };
  const auto flag = [&](std::string_view key) { return facts.has(key) && facts.flag(key); };
  return {.available = !facts.has("reason"),
          .reason = field("reason"),
          .library = field("library"),
          .path = field("path"),
          .version = field("version"),
          .launcher = field("launcher"),
          .recovery = {flag("creates"), flag("shrinks")},
          .takes_device_buffers = flag("takes_device_buffers"),
          .gpus = facts.has("gpus") ? static_cast<int>(facts.integer("gpus")) : 0};
}

std::optional<std::string> library_with_own_launcher(const Options& options) {
  const Method method = find_method(options);
  if (method.plugin.empty()) return std::nullopt;
  const Library library = describe(load_for_use(method, options));
  return library.launchers.empty() ? std::nullopt : std::optional(library.name);
}

std::unique_ptr<Engine> make_engine(const Membership& membership, const Options& given) {
  Options options = given;
  options.address = choose_address(options.address);
  const Method method = find_method(options);
  if (method.plugin.empty()) return make_native_engine(membership, options);
  return make_plugin_engine(load_for_use(method, options), method.algorithm, membership, options);
}

std::unique_ptr<Engine> borrow_engine(const void* handle, std::size_t bytes, const Options& options) {
  const Method method = find_method(options);
  if (method.plugin.empty()) {
    refuse(
        "to borrow a communicator, set Options::method to its library's: mpi, mpich, nccl, or a plug-in's");
  }
  return borrow_plugin_engine(load_for_use(method, options), method.algorithm, handle, bytes, options);
}

}  // namespace lockstep
