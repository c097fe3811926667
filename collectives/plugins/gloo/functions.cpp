#include "functions.hpp"

#include <gloo/allgather.h>
#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/alltoallv.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/gather.h>
#include <gloo/reduce.h>
#include <gloo/scatter.h>
#include <gloo/types.h>

#include <algorithm>
#include <numeric>

#include "elements.hpp"

namespace lockstep::plugins::gloo_plugin {
namespace {

/// Above the prefixes of Gloo's own collectives.
constexpr std::uint8_t message_slot_prefix = 0x7f;

/// One call, with its buffers as Gloo takes them.
template <class T>
class Functions {
 public:
  Functions(const Context& context, const lockstep_call& call)
      : context_(context),
        call_(call),
        in_(static_cast<T*>(const_cast<void*>(call.in))),
        out_(static_cast<T*>(call.out)) {}

  void run() const {
    switch (call_.collective) {
      case LOCKSTEP_ALL_REDUCE:
        return all_reduce();
      case LOCKSTEP_REDUCE:
        return reduce();
      case LOCKSTEP_BROADCAST:
        return broadcast();
      case LOCKSTEP_ALL_GATHER:
        return all_gather();
      case LOCKSTEP_ALL_TO_ALL:
        return all_to_all();
      case LOCKSTEP_GATHER:
        return gather();
      case LOCKSTEP_SCATTER:
        return scatter();
      case LOCKSTEP_ALL_GATHER_V:
        return all_gather_v();
      case LOCKSTEP_ALL_TO_ALL_V:
        return all_to_all_v();
      case LOCKSTEP_BARRIER:
        return barrier();
      default:
        return send_receive();
    }
  }

 private:
  void all_reduce() const {
    gloo::AllreduceOptions options(context_);
    if (in_ != out_) options.setInput(in_, call_.count);
    options.setOutput(out_, call_.count);
    options.setReduceFunction(kernel_of(call_));
    gloo::allreduce(options);
  }

  void reduce() const {
    // Gloo works in the output on every rank, and only the root has one. Its float16 reads what the output
    // held, so the scratch is zeroed to make results repeatable.
    std::vector<T> scratch(is_root() ? 0 : call_.count);
    T* out = is_root() ? out_ : scratch.data();
    gloo::ReduceOptions options(context_);
    if (in_ != out) options.setInput(in_, call_.count);
    options.setOutput(out, call_.count);
    options.setRoot(call_.root);
    options.setReduceFunction(kernel_of(call_));
    gloo::reduce(options);
  }

  void broadcast() const {
    gloo::BroadcastOptions options(context_);
    if (is_root() && in_ != out_) options.setInput(in_, call_.count);
    options.setOutput(out_, call_.count);
    options.setRoot(call_.root);
    gloo::broadcast(options);
  }

  void all_gather() const {
    // gloo_empty_all_gather.
    if (call_.count == 0 && call_.unrepaired == 0) return;
    gloo::AllgatherOptions options(context_);
    if (!lies_at(in_, out_, context_->rank * call_.count, call_)) options.setInput(in_, call_.count);
    options.setOutput(out_, all_blocks());
    gloo::allgather(options);
  }

  void all_to_all() const {
    gloo::AlltoallOptions options(context_);
    options.setInput(in_, all_blocks());
    options.setOutput(out_, all_blocks());
    gloo::alltoall(options);
  }

  void gather() const {
    gloo::GatherOptions options(context_);
    options.setInput(in_, call_.count);
    if (is_root()) options.setOutput(out_, all_blocks());
    options.setRoot(call_.root);
    gloo::gather(options);
  }

  void scatter() const {
    gloo::ScatterOptions options(context_);
    if (is_root()) {
      std::vector<T*> blocks(context_->size);
      for (std::size_t rank = 0; rank < blocks.size(); ++rank) blocks[rank] = in_ + rank * call_.count;
      options.setInputs(blocks, call_.count);
    }
    options.setOutput(out_, call_.count);
    options.setRoot(call_.root);
    gloo::scatter(options);
  }

  void all_gather_v() const {
    const std::size_t* counts = call_.out_counts;
    const std::size_t own = std::accumulate(counts, counts + context_->rank, std::size_t{0});
    gloo::AllgathervOptions options(context_);
    if (!lies_at(in_, out_, own, call_)) options.setInput(in_, call_.count);
    options.setOutput(out_, std::vector(counts, counts + context_->size));
    gloo::allgatherv(options);
  }

  void all_to_all_v() const {
    // In place, Gloo would overwrite blocks that it has yet to send.
    std::vector<T> copy(
        in_, in_ + (in_ == out_ ? std::reduce(call_.in_counts, call_.in_counts + context_->size) : 0));
    gloo::AlltoallvOptions options(context_);
    options.setInput(copy.empty() ? in_ : copy.data(),
                     std::vector<std::int64_t>(call_.in_counts, call_.in_counts + context_->size));
    options.setOutput(out_, std::vector<std::int64_t>(call_.out_counts, call_.out_counts + context_->size));
    gloo::alltoallv(options);
  }

  void barrier() const {
    gloo::BarrierOptions options(context_);
    gloo::barrier(options);
  }

  void send_receive() const {
    const auto slot = gloo::Slot::build(message_slot_prefix, 0);
    const auto incoming = context_->createUnboundBuffer(out_, call_.receive_count * sizeof(T));
    const auto outgoing = context_->createUnboundBuffer(in_, call_.count * sizeof(T));
    if (call_.from >= 0) incoming->recv(call_.from, slot);
    if (call_.to >= 0) outgoing->send(call_.to, slot);
    if (call_.from >= 0) incoming->waitRecv();
    if (call_.to >= 0) outgoing->waitSend();
  }

  [[nodiscard]] bool is_root() const { return context_->rank == call_.root; }
  [[nodiscard]] std::size_t all_blocks() const { return call_.count * context_->size; }

  const Context& context_;
  const lockstep_call& call_;
  /// Gloo takes no const pointers.
  T* in_;
  T* out_;
};

bool any_elements(const std::size_t* counts, int ranks) {
  return std::any_of(counts, counts + ranks, [](std::size_t count) { return count > 0; });
}

bool is_refused_in_place(const lockstep_group& group, const lockstep_call& call) {
  if (!lies_at(call.in, call.out, 0, call)) return false;
  if (call.collective == LOCKSTEP_ALL_TO_ALL) return call.count > 0;
  // A rank with only empty blocks cannot tell that the others object, so a program's call runs from a copy.
  return call.collective == LOCKSTEP_ALL_TO_ALL_V && call.unrepaired != 0 &&
         any_elements(call.in_counts, group.size) && any_elements(call.out_counts, group.size);
}

}  // namespace

const char* function_objection(const lockstep_group& group, const lockstep_call& call) {
  if (call.collective == LOCKSTEP_REDUCE_SCATTER || call.collective > LOCKSTEP_SEND_RECEIVE) {
    return "Gloo has no function for this collective";
  }
  if (call.op > LOCKSTEP_MAX) return "Gloo has no such op";
  if (call.op != LOCKSTEP_NO_OP && kernel_of(call) == nullptr) return "Gloo has no such type";
  if (is_refused_in_place(group, call)) return "Gloo cannot do it in place";
  if (call.collective == LOCKSTEP_SEND_RECEIVE && (call.to == group.rank || call.from == group.rank)) {
    return "Gloo has no connection from a rank to itself";
  }
  return nullptr;
}

void run_function(const Context& context, const lockstep_call& call) {
  with_width(call, [&]<class T>(T /*element*/) { Functions<T>(context, call).run(); });
}

}  // namespace lockstep::plugins::gloo_plugin
