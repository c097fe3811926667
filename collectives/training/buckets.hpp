// Grouping tensors into buckets, and sending those in one order on every rank.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <lockstep/fusion.hpp>

#include "collectives/training/counted_sums.hpp"

namespace lockstep {

struct Bucket {
  DataType type;
  std::size_t count = 0;
  std::vector<std::size_t> tensors;
};

/// Says which bucket may go next. It reads only the tensors' counts and types.
class BucketQueue {
 public:
  BucketQueue(std::span<const Buffer> tensors, std::size_t bucket_bytes);

  /// In the order of sending: that of each one's last tensor.
  [[nodiscard]] const std::vector<Bucket>& buckets() const { return buckets_; }

  /// Refuses a tensor that does not exist, or that was marked in this round.
  void mark(std::size_t tensor);
  [[nodiscard]] bool is_marked(std::size_t tensor) const { return marked_[tensor]; }
  /// Each bucket once a round, when all its tensors are marked and every earlier bucket was taken.
  std::optional<std::size_t> take();
  void next_round();

 private:
  std::vector<Bucket> buckets_;
  std::vector<bool> marked_;
  std::size_t next_bucket_ = 0;
  /// Tensors of the next bucket before this one are known to be marked.
  std::size_t next_tensor_ = 0;
};

/// Reduces buckets in place over all ranks, in the order given.
class BucketSender {
 public:
  BucketSender(Communicator& comm, bool overlap) : comm_(&comm), overlap_(overlap), counted_(comm) {}

  void send(Buffer bucket, Reduction reduction = {});
  void wait();

 private:
  Communicator* comm_;
  bool overlap_;
  std::vector<std::pair<Buffer, Reduction>> deferred_;
  CountedSums counted_;
  /// Last, so that the calls end before their buffers go.
  std::vector<Request> requests_;
};

}  // namespace lockstep
