#include "collectives/training/gradient_sum.hpp"

#include <algorithm>
#include <cstring>

#include "lib/kernels/training.hpp"

namespace lockstep {

BucketQueue make_queue(const std::vector<Extent>& tensors, const SumOptions& options) {
  const DataType type = options.exact_terms > 0 ? DataType::int64 : DataType::float32;
  std::vector<Buffer> shapes;
  shapes.reserve(tensors.size());
  for (const Extent& tensor : tensors) shapes.emplace_back(nullptr, tensor.count, type);
  return {shapes, options.bucket_bytes};
}

double term_bound(std::size_t terms) {
  const double share = 0x1p62 * fixed_point_unit / static_cast<double>(std::max<std::size_t>(terms, 1));
  return std::min(share, fixed_point_limit);
}

GradientSum::GradientSum(Communicator& comm, std::vector<Extent> tensors, const SumOptions& options)
    : tensors_(std::move(tensors)),
      queue_(make_queue(tensors_, options)),
      bound_(term_bound(options.exact_terms)),
      has_term_(tensors_.size()) {
  std::size_t count = std::max<std::size_t>(options.least_count, 1);
  for (const Extent& tensor : tensors_) count = std::max(count, tensor.first + tensor.count);
  if (options.exact_terms > 0) {
    integers_ = comm.allocate<std::int64_t>(count);
  } else {
    floats_ = comm.allocate<float>(count);
  }
}

void GradientSum::add(std::size_t tensor, const float* values, double weight) {
  const auto [first, count] = tensors_[tensor];
  const TrainingKernels& simd = training_kernels();
  if (integers_.size() != 0) {
    rejected_ |=
        !simd.accumulate_fixed(integers_.data() + first, values, count, weight, bound_, has_term_[tensor]);
  } else if (values != floats_.data() + first || weight != 1) {
    simd.accumulate(floats_.data() + first, values, count, static_cast<float>(weight), has_term_[tensor]);
  }
  has_term_[tensor] = true;
}

void GradientSum::seal(std::size_t tensor) {
  queue_.mark(tensor);
  if (has_term_[tensor]) return;
  const Buffer sums = raw(tensors_[tensor]);
  std::memset(sums.data(), 0, sums.bytes());
}

void GradientSum::seal_rest() {
  for (std::size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
    if (!queue_.is_marked(tensor)) seal(tensor);
  }
}

std::optional<Buffer> GradientSum::take_bucket() {
  const auto index = queue_.take();
  if (!index) return std::nullopt;
  const Bucket& bucket = queue_.buckets()[*index];
  const auto first = std::min(tensors_[bucket.tensors.front()].first, tensors_[bucket.tensors.back()].first);
  return raw({first, bucket.count});
}

Buffer GradientSum::raw(Extent extent) const {
  if (integers_.size() != 0) return {integers_.data() + extent.first, extent.count};
  return {floats_.data() + extent.first, extent.count};
}

std::span<const float> GradientSum::read(Extent extent, std::span<float> spare) const {
  if (integers_.size() == 0) return {floats_.data() + extent.first, extent.count};
  training_kernels().from_fixed(spare.data(), integers_.data() + extent.first, extent.count);
  return spare;
}

void GradientSum::next_window() {
  queue_.next_round();
  has_term_.assign(has_term_.size(), false);
  rejected_ = false;
}

}  // namespace lockstep
