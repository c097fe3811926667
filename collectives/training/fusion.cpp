#include <cstring>

#include <lockstep/fusion.hpp>

#include "collectives/training/buckets.hpp"
#include "lib/aligned_memory.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"

namespace lockstep {

struct Fusion::State {
  State(Communicator& comm, std::vector<Buffer> listed, Reduction how, BucketOptions options)
      : tensors(std::move(listed)),
        reduction(how),
        queue(tensors, options.bytes),
        copies(tensors.size()),
        sender(comm, options.overlap) {
    require_same_layout(comm, tensors, options, fold(0, how.op, how.compression));
    std::size_t bytes = 0;
    for (const Bucket& bucket : queue.buckets()) bytes += packed_bytes(bucket);
    memory = comm.allocate<std::byte>(bytes);
    std::byte* next = memory.data();
    for (const Bucket& bucket : queue.buckets()) {
      place(bucket, next);
      next += packed_bytes(bucket);
    }
  }

  /// A tensor that travels alone is reduced where it lies.
  static std::size_t packed_bytes(const Bucket& bucket) {
    return bucket.tensors.size() == 1 ? 0 : round_up(bucket.count * size_of(bucket.type), cache_line);
  }

  void place(const Bucket& bucket, std::byte* start) {
    if (packed_bytes(bucket) == 0) {
      buckets.push_back(tensors[bucket.tensors.front()]);
      return;
    }
    buckets.emplace_back(start, bucket.count, bucket.type);
    for (const std::size_t tensor : bucket.tensors) {
      if (tensors[tensor].count() != 0) copies[tensor] = start;
      start += tensors[tensor].bytes();
    }
  }

  std::vector<Buffer> tensors;
  Reduction reduction;
  BucketQueue queue;
  SharedBuffer<std::byte> memory;
  std::vector<Buffer> buckets;
  /// Where each tensor lies in its bucket; null for one that needs no copy.
  std::vector<std::byte*> copies;
  /// Last, so that its calls end before the memory goes.
  BucketSender sender;
};

Fusion::Fusion(Communicator& comm, std::vector<Buffer> tensors, Reduction reduction, BucketOptions options) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].data() == nullptr && tensors[i].count() != 0) refuse("tensor {} is a null pointer", i);
  }
  state_ = std::make_unique<State>(comm, std::move(tensors), reduction, options);
}

Fusion::Fusion(Fusion&& other) noexcept = default;
Fusion& Fusion::operator=(Fusion&& other) noexcept = default;
Fusion::~Fusion() = default;

void Fusion::ready(std::size_t tensor) {
  State& s = *state_;
  s.queue.mark(tensor);
  if (s.copies[tensor] != nullptr) {
    std::memcpy(s.copies[tensor], s.tensors[tensor].data(), s.tensors[tensor].bytes());
  }
  while (const auto bucket = s.queue.take()) s.sender.send(s.buckets[*bucket], s.reduction);
}

void Fusion::wait() {
  State& s = *state_;
  for (std::size_t i = 0; i < s.tensors.size(); ++i) {
    if (!s.queue.is_marked(i)) ready(i);
  }
  s.sender.wait();
  for (std::size_t i = 0; i < s.tensors.size(); ++i) {
    if (s.copies[i] != nullptr) std::memcpy(s.tensors[i].data(), s.copies[i], s.tensors[i].bytes());
  }
  s.queue.next_round();
}

}  // namespace lockstep
