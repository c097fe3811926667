#include "calls.hpp"

#include <strings.h>

#include <array>
#include <cstring>
#include <numeric>
#include <optional>

namespace lockstep::plugins::nccl {
namespace {

std::optional<ncclDataType_t> nccl_type(std::size_t type) {
  // In the order of ours. NCCL has no 16-bit integers.
  static constexpr std::array<std::optional<ncclDataType_t>, LOCKSTEP_FLOAT64 + 1> types{
      ncclInt8,  ncclUint8,  std::nullopt, std::nullopt, ncclInt32,   ncclUint32,
      ncclInt64, ncclUint64, ncclFloat16,  ncclBfloat16, ncclFloat32, ncclFloat64};
  if (type < types.size()) return types[type];
  if (type > LOCKSTEP_FLOAT8_E5M2 || !api().has_float8) return std::nullopt;
  // By number, since an older header has no names for them.
  return static_cast<ncclDataType_t>(type == LOCKSTEP_FLOAT8_E4M3 ? 10 : 11);
}

std::optional<ncclRedOp_t> nccl_op(std::size_t op) {
  // In the order of ours.
  static constexpr std::array ops{ncclSum, ncclProd, ncclMin, ncclMax, ncclAvg};
  return op < ops.size() ? std::optional(ops[op]) : std::nullopt;
}

/// The prescale in the call's type, as NCCL takes it. Nothing where a narrow type would change it.
std::optional<std::uint64_t> scalar_of(const lockstep_call& call) {
  const auto bits = [](auto value) {
    std::uint64_t word = 0;
    std::memcpy(&word, &value, sizeof value);
    return std::optional(word);
  };
  const auto single = static_cast<float>(call.prescale);
  if (call.type == LOCKSTEP_FLOAT64) return bits(call.prescale);
  if (call.type == LOCKSTEP_FLOAT32) return bits(single);
  if (call.type == LOCKSTEP_FLOAT16 && __half2float(__float2half(single)) == call.prescale)
    return bits(__float2half(single));
  if (call.type == LOCKSTEP_BFLOAT16 && __bfloat162float(__float2bfloat16(single)) == call.prescale) {
    return bits(__float2bfloat16(single));
  }
  return std::nullopt;
}

std::size_t total(const std::size_t* counts, RankAndSize place) {
  return std::accumulate(counts, counts + place.size, std::size_t{0});
}

bool is_all_to_all_in_place(const lockstep_call& call) {
  return (call.collective == LOCKSTEP_ALL_TO_ALL || call.collective == LOCKSTEP_ALL_TO_ALL_V) &&
         call.in != nullptr && call.in == call.out;
}

/// PAT has no all_reduce. NCCL_ALGO's first part is for every collective, and later ones each name theirs.
bool has_only_pat() {
  static const std::string chosen = environment_value("NCCL_ALGO");
  return strcasecmp(chosen.substr(0, chosen.find(';')).c_str(), "PAT") == 0;
}

/// Makes the NCCL calls that one of our calls needs.
class Issuer {
 public:
  Issuer(const lockstep_call& call, RankAndSize place, ncclComm_t comm, CUstream stream)
      : call_(call),
        place_(place),
        comm_(comm),
        stream_(stream),
        // What NCCL has no type for can still be moved, as bytes.
        type_(nccl_type(call.type).value_or(ncclUint8)),
        units_(nccl_type(call.type) ? 1 : call.element_size) {}

  void issue() const {
    switch (call_.collective) {
      case LOCKSTEP_BARRIER:
        return barrier();
      case LOCKSTEP_SEND_RECEIVE:
        if (call_.to >= 0) send(0, call_.count, call_.to);
        if (call_.from >= 0) receive(0, call_.receive_count, call_.from);
        return;
      case LOCKSTEP_ALL_GATHER_V:
      case LOCKSTEP_ALL_TO_ALL_V:
        return exchange();
      default:
        if (call_.count == 0) return;
        return call_.op != LOCKSTEP_NO_OP ? reduce() : move();
    }
  }

 private:
  void barrier() const {
    auto* const words = static_cast<std::int32_t*>(call_.out);
    if (has_only_pat())
      return check(api().all_gather(words + place_.rank, words, 1, ncclInt32, comm_, stream_),
                   "ncclAllGather");
    check(api().all_reduce(words, words, 1, ncclInt32, ncclMax, comm_, stream_), "ncclAllReduce");
  }

  void reduce() const {
    ncclRedOp_t op = nccl_op(call_.op).value();
    const bool is_scaled = call_.prescale != 1;
    if (is_scaled) {
      std::uint64_t scalar = scalar_of(call_).value();
      check(api().create_scaled_sum(&op, &scalar, type_, ncclScalarHostImmediate, comm_),
            "ncclRedOpCreatePreMulSum");
    }
    const lockstep_call& c = call_;
    if (place_.size == 1 && c.unrepaired == 0) {
      reduce_alone(op);
    } else if (c.collective == LOCKSTEP_ALL_REDUCE) {
      check(api().all_reduce(c.in, c.out, c.count, type_, op, comm_, stream_), "ncclAllReduce");
    } else if (c.collective == LOCKSTEP_REDUCE) {
      check(api().reduce(c.in, c.out, c.count, type_, op, c.root, comm_, stream_), "ncclReduce");
    } else {
      check(api().reduce_scatter(c.in, c.out, c.count, type_, op, comm_, stream_), "ncclReduceScatter");
    }
    if (is_scaled) check(api().destroy_op(op, comm_), "ncclRedOpDestroy");
  }

  /// Works round nccl_one_rank_tail. NCCL's kernel for one rank takes a thread block for every 16 KiB, and
  /// is right if they get equal shares, or there is only one. An average needs no kernel, being a copy.
  void reduce_alone(ncclRedOp_t op) const {
    const auto reduce_part = [&](std::size_t first, std::size_t count) {
      if (count == 0) return;
      check(api().all_reduce(input_at(first), output_at(first), count, type_, op == ncclAvg ? ncclSum : op,
                             comm_, stream_),
            "ncclAllReduce");
    };
    const std::size_t rest = call_.prescale != 1 ? call_.count % ((16 << 10) / call_.element_size) : 0;
    reduce_part(0, call_.count - rest);
    reduce_part(call_.count - rest, rest);
  }

  void move() const {
    const lockstep_call& c = call_;
    const std::size_t count = c.count * units_;
    if (c.collective == LOCKSTEP_BROADCAST) {
      const void* in = place_.rank == c.root ? c.in : c.out;
      check(api().broadcast(in, c.out, count, type_, c.root, comm_, stream_), "ncclBroadcast");
    } else if (c.collective == LOCKSTEP_ALL_GATHER) {
      check(api().all_gather(c.in, c.out, count, type_, comm_, stream_), "ncclAllGather");
    } else if (c.collective == LOCKSTEP_ALL_TO_ALL && api().all_to_all != nullptr) {
      check(api().all_to_all(c.in, c.out, count, type_, comm_, stream_), "ncclAlltoAll");
    } else if (c.collective == LOCKSTEP_GATHER && api().gather != nullptr) {
      check(api().gather(c.in, c.out, count, type_, c.root, comm_, stream_), "ncclGather");
    } else if (c.collective == LOCKSTEP_SCATTER && api().scatter != nullptr) {
      check(api().scatter(c.in, c.out, count, type_, c.root, comm_, stream_), "ncclScatter");
    } else {
      exchange();
    }
  }

  [[nodiscard]] std::size_t count_to(int peer) const {
    if (call_.collective == LOCKSTEP_ALL_TO_ALL_V) return call_.in_counts[peer];
    if (call_.collective == LOCKSTEP_GATHER && peer != call_.root) return 0;
    return call_.collective == LOCKSTEP_SCATTER && place_.rank != call_.root ? 0 : call_.count;
  }

  [[nodiscard]] std::size_t count_from(int peer) const {
    if (call_.collective == LOCKSTEP_ALL_TO_ALL_V || call_.collective == LOCKSTEP_ALL_GATHER_V)
      return call_.out_counts[peer];
    if (call_.collective == LOCKSTEP_SCATTER && peer != call_.root) return 0;
    return call_.collective == LOCKSTEP_GATHER && place_.rank != call_.root ? 0 : call_.count;
  }

  void exchange() const {
    const bool sends_one_block =
        call_.collective == LOCKSTEP_GATHER || call_.collective == LOCKSTEP_ALL_GATHER_V;
    std::size_t sent = 0;
    std::size_t received = 0;
    for (int peer = 0; peer < place_.size; ++peer) {
      if (peer != place_.rank || count_to(peer) == 0 || input_at(sent) != output_at(received)) {
        send(sent, count_to(peer), peer);
        receive(received, count_from(peer), peer);
      }
      if (!sends_one_block) sent += count_to(peer);
      received += count_from(peer);
    }
  }

  [[nodiscard]] const char* input_at(std::size_t element) const {
    return static_cast<const char*>(call_.in) + element * call_.element_size;
  }
  [[nodiscard]] char* output_at(std::size_t element) const {
    return static_cast<char*>(call_.out) + element * call_.element_size;
  }

  // Both ends know that a message is empty, so neither tells NCCL of it.
  void send(std::size_t first, std::size_t count, int peer) const {
    if (count != 0)
      check(api().send(input_at(first), count * units_, type_, peer, comm_, stream_), "ncclSend");
  }
  void receive(std::size_t first, std::size_t count, int peer) const {
    if (count != 0)
      check(api().receive(output_at(first), count * units_, type_, peer, comm_, stream_), "ncclRecv");
  }

  const lockstep_call& call_;
  RankAndSize place_;
  ncclComm_t comm_;
  CUstream stream_;
  ncclDataType_t type_;
  /// NCCL's elements in one of the call's.
  std::size_t units_;
};

}  // namespace

const char* objection_to(const lockstep_call& call, RankAndSize place, int capability) {
  if (call.collective > LOCKSTEP_SEND_RECEIVE || call.type > LOCKSTEP_FLOAT8_E5M2)
    return "the plug-in does not know it";
  // It takes a copy of ours, which must not be checked or timed as NCCL's work.
  if (call.unrepaired != 0 && is_all_to_all_in_place(call)) return "NCCL has no all-to-all in place";
  if (call.op == LOCKSTEP_NO_OP) return nullptr;
  if (!nccl_op(call.op)) return "NCCL has no bitwise ops";
  if (call.type == LOCKSTEP_FLOAT8_E4M3 || call.type == LOCKSTEP_FLOAT8_E5M2) {
    if (!api().has_float8) return "NCCL reduces 8-bit floats from 2.24 on";
    if (capability < 90) return "NCCL reduces 8-bit floats only on GPUs from sm_90 on";
    if (place.size == 1 && call.op == LOCKSTEP_AVERAGE && call.unrepaired != 0)
      return "NCCL has no average of 8-bit floats on one rank";
  }
  if (!nccl_type(call.type)) return "NCCL does not reduce 16-bit integers";
  if (call.postscale != 1 || (call.prescale != 1 && call.op != LOCKSTEP_SUM))
    return "NCCL scales only before a sum";
  if (call.prescale != 1 && call.element_size == 1) return "the plug-in does not scale 8-bit floats";
  if (call.prescale != 1 && !scalar_of(call)) {
    return "NCCL takes the scale in the data's type: give one that float16 or bfloat16 holds exactly";
  }
  return nullptr;
}

std::size_t input_bytes(const lockstep_call& call, RankAndSize place) {
  if (call.in == nullptr) return 0;
  const bool has_blocks = call.collective == LOCKSTEP_REDUCE_SCATTER || call.collective == LOCKSTEP_SCATTER ||
                          call.collective == LOCKSTEP_ALL_TO_ALL;
  const bool is_roots = call.collective == LOCKSTEP_SCATTER || call.collective == LOCKSTEP_BROADCAST;
  if (is_roots && place.rank != call.root) return 0;
  if (call.collective == LOCKSTEP_ALL_TO_ALL_V) return total(call.in_counts, place) * call.element_size;
  return call.count * (has_blocks ? place.size : 1) * call.element_size;
}

std::size_t output_bytes(const lockstep_call& call, RankAndSize place) {
  if (call.out == nullptr) return 0;
  const bool has_blocks = call.collective == LOCKSTEP_ALL_GATHER || call.collective == LOCKSTEP_GATHER ||
                          call.collective == LOCKSTEP_ALL_TO_ALL;
  const bool is_roots = call.collective == LOCKSTEP_GATHER || call.collective == LOCKSTEP_REDUCE;
  if (is_roots && place.rank != call.root) return 0;
  if (call.collective == LOCKSTEP_SEND_RECEIVE) return call.receive_count * call.element_size;
  if (call.collective == LOCKSTEP_ALL_TO_ALL_V || call.collective == LOCKSTEP_ALL_GATHER_V) {
    return total(call.out_counts, place) * call.element_size;
  }
  return call.count * (has_blocks ? place.size : 1) * call.element_size;
}

bool needs_copy_of_input(const lockstep_call& call, RankAndSize place) {
  return is_all_to_all_in_place(call) && input_bytes(call, place) != 0;
}

void issue(const lockstep_call& call, RankAndSize place, ncclComm_t comm, CUstream stream) {
  Issuer(call, place, comm, stream).issue();
}

}  // namespace lockstep::plugins::nccl
