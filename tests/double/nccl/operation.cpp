#include "tests/double/nccl/operation.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "tests/double/cuda/memory.hpp"
#include "tests/double/script.hpp"

namespace lockstep::doubles {
namespace {

using Kind = Operation::Kind;

/// Whom a rank sends a block to and receives one from, and whether its buffers hold one for each peer.
struct Exchange {
  Exchange(const Operation& call, RankInfo rank_info) : block(call.count * size_of(call.type)) {
    const bool to_root = call.kind == Kind::reduce || call.kind == Kind::gather;
    const bool from_root = call.kind == Kind::broadcast || call.kind == Kind::scatter;
    const bool is_message = call.kind == Kind::send || call.kind == Kind::receive;
    for (int peer = 0; peer < rank_info.size; ++peer) {
      const bool sends = is_message ? call.kind == Kind::send && peer == call.root
                         : to_root  ? peer == call.root
                                    : !from_root || rank_info.rank == call.root;
      const bool receives = is_message  ? call.kind == Kind::receive && peer == call.root
                            : from_root ? peer == call.root
                                        : !to_root || rank_info.rank == call.root;
      if (sends) receivers.push_back(peer);
      if (receives) senders.push_back(peer);
    }
    splits_input =
        call.kind == Kind::reduce_scatter || call.kind == Kind::all_to_all || call.kind == Kind::scatter;
    in_bytes = block * (splits_input ? receivers.size() : std::min<std::size_t>(receivers.size(), 1));
    out_bytes = block * (call.reduces() ? std::min<std::size_t>(senders.size(), 1) : senders.size());
  }

  std::size_t block;
  std::vector<int> receivers;
  std::vector<int> senders;
  bool splits_input;
  std::size_t in_bytes;
  std::size_t out_bytes;
};

std::byte* on_device(const void* buffer, std::size_t bytes, RankInfo rank_info) {
  if (bytes == 0) return nullptr;
  const Location location = locate(buffer, bytes);
  require(location.device == rank_info.device, "a buffer must be in the memory of the communicator's device");
  return location.view;
}

bool is_in_place(const Operation& call, const Exchange& exchange, RankInfo rank_info) {
  const auto* in = static_cast<const std::byte*>(call.in);
  const auto* out = static_cast<const std::byte*>(call.out);
  if (call.kind == Kind::all_gather || call.kind == Kind::gather)
    return in == out + rank_info.rank * exchange.block;
  if (call.kind == Kind::reduce_scatter || call.kind == Kind::scatter)
    return out == in + rank_info.rank * exchange.block;
  return call.kind != Kind::all_to_all && in == out;
}

/// How many elements the kernel for one rank writes. From 2.19 to 2.29.3 it rounds each block's share down.
std::size_t elements_written(const Operation& call, RankInfo rank_info) {
  const bool has_bug = simulated_version() >= 21900 && simulated_version() <= 22903;
  if (!has_bug || rank_info.size > 1 || !call.scales()) return call.count;
  const std::size_t pack = 16 / size_of(call.type);
  const std::size_t blocks = std::min<std::size_t>(32, (call.count + 1024 * pack - 1) / (1024 * pack));
  return std::min(call.count, (call.count / blocks + pack - 1) / pack * pack * blocks);
}

/// It spares the short messages that the harness sends for itself.
void corrupt(const Operation& call, std::span<std::byte> out, RankInfo rank_info) {
  if (call.count <= 8) return;
  const int rank = rank_info.rank;
  if (is_fault_due("flip_bit", rank) || is_fault_due("flip_bit_in_" + variable("NCCL_PROTO"), rank) ||
      is_fault_due("flip_bit_on_gpu_" + std::to_string(rank_info.device), rank))
    out[out.size() - size_of(call.type)] ^= std::byte{1};
  if (is_fault_due("overrun", rank)) *std::to_address(out.end()) ^= std::byte{1};
}

}  // namespace

bool has_algorithm(const Operation& operation) {
  const std::string algorithm = variable("NCCL_ALGO", "Ring");
  const bool is_messages = operation.kind >= Kind::all_to_all;
  if (algorithm == "PAT" && simulated_version() >= 22300)
    return is_messages || operation.kind == Kind::all_gather || operation.kind == Kind::reduce_scatter;
  return is_messages || algorithm == "Ring" || (algorithm == "Tree" && operation.kind == Kind::all_reduce);
}

std::size_t size_of(ncclDataType_t type) {
  constexpr std::array<std::size_t, 12> sizes = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return sizes.at(type);
}

void check_buffers(const std::vector<Operation>& group, RankInfo rank_info) {
  for (const Operation& reader : group) {
    const Exchange read(reader, rank_info);
    const std::byte* in = on_device(reader.in, read.in_bytes, rank_info);
    const std::byte* own_out = on_device(reader.out, read.out_bytes, rank_info);
    const auto overlaps = [&](const std::byte* out, std::size_t bytes) {
      return in != nullptr && out != nullptr && in < out + bytes && out < in + read.in_bytes;
    };
    require(!overlaps(own_out, read.out_bytes) || is_in_place(reader, read, rank_info),
            "buffers may overlap only in place, and never in an all-to-all");
    if (reader.kind != Kind::send) continue;
    for (const Operation& writer : group) {
      const std::size_t bytes = writer.kind == Kind::receive ? writer.count * size_of(writer.type) : 0;
      require(!overlaps(on_device(writer.out, bytes, rank_info), bytes),
              "a group must not receive into what it sends");
    }
  }
}

Mesh::Outcome perform(std::vector<Operation> group, RankInfo rank_info, Mesh& mesh,
                      const std::atomic<bool>& stop) {
  std::stable_partition(group.begin(), group.end(),
                        [](const Operation& call) { return call.kind < Kind::send; });
  std::vector<Outgoing> sends;
  std::vector<Incoming> receives;
  for (const Operation& call : group) {
    const Exchange exchange(call, rank_info);
    const std::byte* in = on_device(call.in, exchange.in_bytes, rank_info);
    for (const int peer : exchange.receivers)
      sends.push_back({peer, {in + (exchange.splits_input ? peer * exchange.block : 0), exchange.block}});
    for (const int peer : exchange.senders) receives.push_back({peer, Bytes(exchange.block)});
  }
  const Mesh::Outcome outcome = mesh.exchange(sends, receives, stop);
  if (outcome != Mesh::Outcome::done) return outcome;

  std::span<const Incoming> arrived = receives;
  for (Operation& call : group) {
    const Exchange exchange(call, rank_info);
    const auto blocks = arrived.first(exchange.senders.size());
    arrived = arrived.subspan(blocks.size());
    std::byte* out = on_device(call.out, exchange.out_bytes, rank_info);
    if (out == nullptr) continue;
    call.count = elements_written(call, rank_info);
    if (call.reduces()) combine(call, blocks, out);
    for (std::size_t i = 0; !call.reduces() && i < blocks.size(); ++i)
      std::memcpy(out + i * exchange.block, blocks[i].bytes.data(), exchange.block);
    corrupt(call, {out, exchange.out_bytes}, rank_info);
  }
  return outcome;
}

}  // namespace lockstep::doubles
