// The one description of each collective for `check`, `bench` and the *_perf programs. The shapes of its
// buffers come from its CollectiveTraits, which the library reads too.
#pragma once

#include <lockstep/communicator.hpp>

#include "lib/names.hpp"

namespace lockstep::bench {

/// Whose input fills a block of the output. Where that input has a block for each rank, this rank's is meant.
enum class BlockSource : std::uint8_t {
  /// It has no buffers.
  none,
  reduction,
  root,
  /// Block r comes from rank r.
  each_rank,
  /// The rank that the call receives from.
  sender,
};

/// How the input and the output may overlap.
enum class InPlace : std::uint8_t {
  never,
  same_buffer,
  /// The same buffer, if the rank sends each peer as much as it receives from it.
  same_buffer_and_counts,
  /// The smaller buffer is this rank's block of the larger.
  own_block,
};

/// Everything that any collective takes. Each uses some of it.
struct CallArguments {
  Buffer in;
  Buffer out;
  Op op = Op::sum;
  int root = 0;
  /// The lengths of the blocks, in both buffers.
  std::span<const std::size_t> counts;
  int to = 0;
  int from = 0;
};

/// Makes a collective's call through the public interface, blocking or asynchronous.
struct Caller {
  template <class GenericLambda>
  constexpr Caller(GenericLambda call) : blocking(call), async(call) {}

  void (*blocking)(Operations<void>& comm, const CallArguments& arguments);
  Request (*async)(Operations<Request>& comm, const CallArguments& arguments);
};

/// A row of the table. A block is one rank's share of a buffer.
struct CollectiveSpec {
  [[nodiscard]] const CollectiveTraits& traits() const { return traits_of(collective); }
  /// How many blocks that rank's input has, and its output.
  [[nodiscard]] std::size_t in_blocks(int rank, int ranks, int root) const;
  [[nodiscard]] std::size_t out_blocks(int rank, int ranks, int root) const;
  /// The blocks in the larger buffer, which is the size that nccl-tests gives a call.
  [[nodiscard]] std::size_t most_blocks(int ranks) const { return has_blocks(collective) ? ranks : 1; }
  /// Whether the blocks may differ in length.
  [[nodiscard]] bool takes_counts() const { return has_blocks(collective) && !traits().has_one_count; }
  [[nodiscard]] bool works_in_place() const { return in_place != InPlace::never; }
  /// Whether a call in place leaves other values where its input was.
  [[nodiscard]] bool overwrites_input() const;

  Collective collective;
  /// The program of nccl-tests that times it, if there is one. cli/CMakeLists.txt installs each.
  std::string_view perf_program;
  BlockSource source;
  InPlace in_place;
  /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines them.
  double (*bus_factor)(double ranks);
  Caller call;
};

const CollectiveSpec& spec_of(Collective collective);

}  // namespace lockstep::bench
