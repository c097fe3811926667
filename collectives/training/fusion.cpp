#include <cstring>

#include <lockstep/fusion.hpp>

#include "collectives/training/buckets.hpp"
#include "collectives/training/device_sender.hpp"
#include "collectives/training/layout.hpp"
#include "lib/aligned_memory.hpp"
#include "lib/names.hpp"

namespace lockstep {

struct Fusion::State {
  State(Communicator& comm, std::vector<Buffer> listed, Reduction how, BucketOptions options)
      : tensors(std::move(listed)),
        reduction(how),
        queue(tensors, options.bytes),
        copies(tensors.size()),
        sender(comm, options.overlap) {
    require_same_layout(comm, tensors, options,
                        {{"the op", std::string(name_of(how.op))},
                         {"the compression", std::string(name_of(how.compression))}});
    memory_of(tensors) == Memory::device ? place_on_device(comm, options) : place_on_host(comm);
  }

  void place_on_device(Communicator& comm, const BucketOptions& options) {
    std::vector<DeviceSender::Tensors> groups;
    for (const Bucket& bucket : queue.buckets()) {
      groups.emplace_back();
      for (const std::size_t tensor : bucket.tensors) groups.back().push_back(tensors[tensor]);
    }
    device_sender.emplace(comm, std::move(groups), reduction, options, CommStream(comm));
  }

  void place_on_host(Communicator& comm) {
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
      const Buffer& alone = tensors[bucket.tensors.front()];
      buckets.emplace_back(alone.data(), alone.count(), alone.type());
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
  /// It packs whole buckets itself, so the tensors have no copies.
  std::optional<DeviceSender> device_sender;
};

Fusion::Fusion(Communicator& comm, std::vector<Buffer> tensors, Reduction reduction, BucketOptions options) {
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
  while (const auto bucket = s.queue.take()) {
    s.device_sender ? s.device_sender->send(*bucket, s.reduction)
                    : s.sender.send(s.buckets[*bucket], s.reduction);
  }
}

void Fusion::wait() {
  State& s = *state_;
  for (std::size_t i = 0; i < s.tensors.size(); ++i) {
    if (!s.queue.is_marked(i)) ready(i);
  }
  s.device_sender ? s.device_sender->wait() : s.sender.wait();
  for (std::size_t i = 0; i < s.tensors.size(); ++i) {
    if (s.copies[i] != nullptr) std::memcpy(s.tensors[i].data(), s.copies[i], s.tensors[i].bytes());
  }
  s.queue.next_round();
}

}  // namespace lockstep
