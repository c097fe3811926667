#include "collectives/engines/native/choice.hpp"

#include <algorithm>

#include "collectives/engines/native/board_collectives.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

const Algorithm& choose_tcp_algorithm(const Call& call, int ranks) {
  static const Algorithm& ring = find_algorithm("ring");
  static const Algorithm& bruck = find_algorithm("bruck");
  static const Algorithm& tree = find_algorithm("tree");
  static const Algorithm& recursive_doubling = find_algorithm("recursive_doubling");
  static const Algorithm& direct = find_algorithm("direct");

  // A message shorter than this takes less time to move than to start, so few rounds beat few bytes.
  constexpr std::size_t small = std::size_t{64} << 10;
  const std::size_t bytes = call.count * size_of(call.type);
  const bool has_small_shares = bytes / static_cast<std::size_t>(ranks) < small;
  switch (call.collective) {
    case Collective::barrier:
      return recursive_doubling;
    case Collective::all_reduce:
      if (bytes <= small) return recursive_doubling;
      return has_small_shares ? bruck : ring;
    case Collective::reduce:
    case Collective::broadcast:
      return has_small_shares || ranks == 2 ? tree : ring;
    case Collective::all_gather:
    case Collective::reduce_scatter:
      return bytes < small ? bruck : ring;
    case Collective::gather:
    case Collective::scatter:
      return bytes * static_cast<std::size_t>(ranks) < small ? tree : direct;
    case Collective::all_gather_v:
      return ring;
    default:
      return direct;
  }
}

std::uint64_t larger_buffer(const Call& call, int ranks) {
  const bool has_one_block = call.collective <= Collective::broadcast;
  return call.count * size_of(call.type) * static_cast<std::size_t>(has_one_block ? 1 : ranks);
}

Choice choose_on_board(const Call& call, int ranks) {
  static const Algorithm& direct = find_algorithm("direct");
  if (!BoardCollectives::has(call.collective)) return {&direct};
  const std::size_t bytes = call.count * size_of(call.type);
  if (call.collective == Collective::broadcast) {
    // The board's extra copy serves all readers, and past the caches its streaming stores beat the kernel's.
    return {.by_reads = ranks <= 4 && bytes >= (128 << 10) && stores_for(bytes) == Stores::cached};
  }
  // Slices cost a second round, and save each rank from reading all of every input.
  const std::size_t read_whole = static_cast<std::size_t>(ranks - 1) * bytes;
  return {.by_slices = call.collective == Collective::all_reduce && read_whole >= (32 << 10)};
}

}  // namespace

std::string_view choose_method(std::span<const int> hosts) {
  const auto host_count = static_cast<std::size_t>(*std::max_element(hosts.begin(), hosts.end())) + 1;
  if (host_count == 1) return "shm";
  return host_count == hosts.size() ? "tcp" : "tcp:hierarchical";
}

std::string_view Choice::name() const {
  if (algorithm != nullptr) return algorithm->name;
  if (by_reads) return "board_reads";
  return by_slices ? "board_slices" : "board";
}

std::vector<Choice> all_choices(std::string_view method, Collective collective) {
  std::vector<Choice> choices;
  if (method == "shm" && BoardCollectives::has(collective)) choices.emplace_back();
  if (method == "shm" && collective == Collective::all_reduce) choices.push_back({.by_slices = true});
  if (method == "shm" && collective == Collective::broadcast) choices.push_back({.by_reads = true});
  for (const Algorithm& algorithm : all_algorithms()) choices.push_back({&algorithm});
  return choices;
}

Choice find_choice(std::string_view method, Collective collective, std::string_view name) {
  std::vector<std::string> names;
  for (const Choice choice : all_choices(method, collective)) {
    if (choice.name() == name) return choice;
    names.emplace_back(choice.name());
  }
  refuse("{} on {} has no algorithm '{}'; choose from {}", name_of(collective), method, name,
         join(names, ", "));
}

Chooser::Chooser(std::string_view method, int ranks, const TuningTable& table)
    : ranks_(ranks), has_board_(method == "shm") {
  const std::size_t colon = method.find(':');
  if (colon != std::string_view::npos) named_ = &find_algorithm(method.substr(colon + 1));
  if (has_board_ && ranks > BoardCollectives::most_ranks) named_ = &find_algorithm("direct");
  for (auto point = table.rbegin(); point != table.rend(); ++point) {
    if (point->method != method || point->ranks != ranks) continue;
    rules_.at(static_cast<std::size_t>(point->collective))
        .push_back({point->from_bytes, find_choice(method, point->collective, point->algorithm)});
  }
}

Choice Chooser::choose(const Call& call) const {
  if (named_ != nullptr) return {named_};
  for (const Rule& rule : rules_[static_cast<std::size_t>(call.collective)]) {
    if (larger_buffer(call, ranks_) >= rule.from_bytes) return rule.choice;
  }
  return has_board_ ? choose_on_board(call, ranks_) : Choice{&choose_tcp_algorithm(call, ranks_)};
}

}  // namespace lockstep
