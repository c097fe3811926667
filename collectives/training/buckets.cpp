#include "collectives/training/buckets.hpp"

#include <algorithm>
#include <array>

#include "lib/fail.hpp"
#include "lib/names.hpp"

namespace lockstep {

BucketQueue::BucketQueue(std::span<const Buffer> tensors, std::size_t bucket_bytes)
    : marked_(tensors.size()) {
  std::array<std::optional<std::size_t>, all_data_types.size()> filling;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    const Buffer& tensor = tensors[index];
    auto& open = filling.at(static_cast<std::size_t>(tensor.type()));
    if (!open || (buckets_[*open].count + tensor.count()) * size_of(tensor.type()) > bucket_bytes) {
      open = buckets_.size();
      buckets_.push_back({.type = tensor.type()});
    }
    buckets_[*open].count += tensor.count();
    buckets_[*open].tensors.push_back(index);
  }
  std::sort(buckets_.begin(), buckets_.end(),
            [](const Bucket& a, const Bucket& b) { return a.tensors.back() < b.tensors.back(); });
}

void BucketQueue::mark(std::size_t tensor) {
  if (tensor >= marked_.size()) refuse("there is no tensor {}: {} were listed", tensor, marked_.size());
  if (marked_[tensor]) refuse("tensor {} was already marked ready", tensor);
  marked_[tensor] = true;
}

std::optional<std::size_t> BucketQueue::take() {
  if (next_bucket_ == buckets_.size()) return std::nullopt;
  const std::vector<std::size_t>& tensors = buckets_[next_bucket_].tensors;
  for (; next_tensor_ < tensors.size(); ++next_tensor_) {
    if (!marked_[tensors[next_tensor_]]) return std::nullopt;
  }
  next_tensor_ = 0;
  return next_bucket_++;
}

void BucketQueue::next_round() {
  marked_.assign(marked_.size(), false);
  next_bucket_ = 0;
  next_tensor_ = 0;
}

void BucketSender::send(Buffer bucket, Reduction reduction) {
  if (overlap_) {
    requests_.push_back(comm_->async().all_reduce(counted_.pack(bucket, reduction), reduction));
  } else {
    deferred_.emplace_back(bucket, reduction);
  }
}

void BucketSender::wait() {
  for (const auto& [bucket, reduction] : deferred_) counted_.all_reduce(bucket, reduction);
  deferred_.clear();
  for (Request& request : requests_) request.wait();
  requests_.clear();
  counted_.unpack();
}

}  // namespace lockstep
