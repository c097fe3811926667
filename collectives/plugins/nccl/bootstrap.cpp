#include "bootstrap.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <sstream>

#include "gpu.hpp"
#include "placement.hpp"

namespace lockstep::plugins::nccl {
namespace {

/// Rank 0's answer to one rank.
struct Answer {
  lockstep_status status;
  lockstep_error error;
  Assignment assignment;
};

thread_local int held_ordinal = -1;

void let_ranks_share() {
  if (api().version >= 23000) return static_cast<void>(setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 1));
  // An older NCCL refuses two ranks on one GPU of one host, so each poses as a host. Only sockets join those.
  setenv("NCCL_HOSTID", (host_name() + "-" + std::to_string(getpid())).c_str(), 1);
  setenv("NCCL_NET", "Socket", 0);
  setenv("NCCL_P2P_DISABLE", "1", 0);
  setenv("NCCL_SHM_DISABLE", "1", 0);
}

void put(lockstep_store* store, const std::string& key, const void* value, std::size_t bytes) {
  lockstep_error error{.peer = -1};
  require(store->set(store, key.c_str(), value, bytes, &error), error);
}

std::string get(lockstep_store* store, const std::string& key, int author) {
  lockstep_error error{.peer = -1};
  const void* value = nullptr;
  std::size_t bytes = 0;
  const lockstep_status status = store->wait(store, key.c_str(), &value, &bytes, &error);
  if (status == LOCKSTEP_OK) return {static_cast<const char*>(value), bytes};
  if (status != LOCKSTEP_TIMEOUT) throw Failure(status, error.message);
  throw Failure(status, "rank " + std::to_string(author) + " did not come: " + error.message, author);
}

/// Its host, its fixed and its held ordinal, and each visible GPU's identity and capability.
std::string own_request(int fixed) {
  const int count = visible_gpus();
  if (count == 0) throw Failure(LOCKSTEP_UNSUPPORTED, "CUDA finds no GPU to use");
  if (fixed >= count || fixed < -1) {
    throw Failure(LOCKSTEP_INVALID_ARGUMENT, "the device is " + std::to_string(fixed) +
                                                 ", but the visible ones go from 0 to " +
                                                 std::to_string(count - 1));
  }
  std::string text = host_name() + "\n" + std::to_string(fixed) + " " + std::to_string(held_ordinal);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    text.append(" ").append(identity_of(ordinal)).append(" ").append(std::to_string(capability_of(ordinal)));
  }
  return text;
}

std::vector<Assignment> decide(lockstep_store* store, int size) {
  std::vector<GpuRequest> ranks(static_cast<std::size_t>(size));
  std::map<std::string, int> capabilities;
  for (int rank = 0; GpuRequest & request : ranks) {
    std::istringstream words(get(store, "gpus/" + std::to_string(rank), rank));
    std::getline(words, request.host) >> request.fixed >> request.held;
    for (std::string identity; words >> identity;)
      words >> capabilities[request.visible.emplace_back(identity)];
    ++rank;
  }
  const std::vector<int> ordinals = place(ranks, ranks_share_gpus());
  Assignment common{.capability = INT_MAX};
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    common.capability = std::min(common.capability, capabilities[ranks[rank].visible[ordinals[rank]]]);
  }
  check(api().unique_id(&common.id), "ncclGetUniqueId");
  std::vector<Assignment> assignments(ranks.size(), common);
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) assignments[rank].ordinal = ordinals[rank];
  return assignments;
}

void answer_all(lockstep_store* store, int size) {
  std::vector<Assignment> assignments;
  Answer answer{.error = {.peer = -1}};
  answer.status = guarded(&answer.error, [&] {
    assignments = decide(store, size);
    return LOCKSTEP_OK;
  });
  for (int rank = 0; rank < size; ++rank) {
    if (answer.status == LOCKSTEP_OK) answer.assignment = assignments[static_cast<std::size_t>(rank)];
    put(store, "answer/" + std::to_string(rank), &answer, sizeof answer);
  }
}

std::string await_answer(lockstep_store* store, int rank) {
  const std::string key = "answer/" + std::to_string(rank);
  try {
    return get(store, key, 0);
  } catch (const Failure& failure) {
    if (failure.status != LOCKSTEP_TIMEOUT) throw;
    // Rank 0 may only be waiting for another, which this rank cannot name.
    throw Failure(LOCKSTEP_TIMEOUT, "not all ranks came within the timeout");
  }
}

}  // namespace

bool ranks_share_gpus() {
  const std::string value = environment_value("LOCKSTEP_NCCL_SHARE_GPU");
  if (value.empty() || value == "0" || value == "1") return value == "1";
  throw Failure(LOCKSTEP_INVALID_ARGUMENT, "LOCKSTEP_NCCL_SHARE_GPU is '" + value + "', but must be 0 or 1");
}

Assignment bootstrap(const lockstep_setup& setup, const lockstep_group& group) {
  static std::once_flag once;
  if (ranks_share_gpus()) std::call_once(once, let_ranks_share);
  const std::string own = own_request(setup.device);
  put(setup.store, "gpus/" + std::to_string(group.rank), own.data(), own.size());
  if (group.rank == 0) answer_all(setup.store, group.size);

  const std::string bytes = await_answer(setup.store, group.rank);
  Answer answer{};
  if (bytes.size() != sizeof answer)
    throw Failure(LOCKSTEP_MISMATCH, "rank 0 runs another build of Lockstep", 0);
  std::memcpy(&answer, bytes.data(), sizeof answer);
  if (answer.status != LOCKSTEP_OK) throw Failure(answer.status, answer.error.message, answer.error.peer);
  held_ordinal = answer.assignment.ordinal;
  return answer.assignment;
}

void require_whole(lockstep_store* store) {
  lockstep_error error{.peer = -1};
  require(store->check(store, &error), error);
}

}  // namespace lockstep::plugins::nccl
