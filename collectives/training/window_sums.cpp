#include "collectives/training/window_sums.hpp"

#include <cmath>

#include "collectives/training/device_sender.hpp"
#include "collectives/training/gradient_sum.hpp"
#include "collectives/training/layout.hpp"
#include "collectives/training/norm.hpp"
#include "lib/device/kernels.hpp"
#include "lib/kernels/training.hpp"

namespace lockstep {
namespace {

std::vector<Extent> end_to_end(std::span<const Buffer> tensors) {
  std::vector<Extent> extents;
  std::size_t next = 0;
  for (const Buffer& tensor : tensors) {
    extents.push_back({next, tensor.count()});
    next += tensor.count();
  }
  return extents;
}

SumOptions sum_options(const Communicator& comm, const AccumulatorOptions& options) {
  return {.bucket_bytes = options.buckets.bytes,
          .exact_terms = options.exact ? static_cast<std::size_t>(options.passes) * comm.size() : 0};
}

/// A window's sums in host memory.
class HostSums final : public WindowSums {
 public:
  HostSums(Communicator& comm, std::span<const Buffer> gradients, const AccumulatorOptions& options)
      : sums_(comm, end_to_end(gradients), sum_options(comm, options)),
        sender_(comm, options.buckets.overlap) {
    for (const Buffer& gradient : gradients)
      gradients_.emplace_back(static_cast<float*>(gradient.data()), gradient.count());
  }

  void take(std::span<const std::size_t> tensors, double weight,
            const std::optional<Reduction>& sending) override {
    for (const std::size_t tensor : tensors) {
      if (weight > 0) sums_.add(tensor, gradients_[tensor].data(), weight);
      if (!sending) continue;
      sums_.seal(tensor);
      send_sealed(*sending);
    }
  }

  bool finish(const Reduction& sending) override {
    sums_.seal_rest();
    send_sealed(sending);
    sender_.wait();
    return !sums_.rejected();
  }

  double norm() override {
    Norm length;
    totals_.clear();
    for (std::size_t i = 0; i < gradients_.size(); ++i) {
      length.add(totals_.emplace_back(sums_.read(sums_.tensors()[i], gradients_[i])));
    }
    return length.value();
  }

  void write(float scale) override {
    for (std::size_t i = 0; i < gradients_.size(); ++i) {
      training_kernels().accumulate(gradients_[i].data(), totals_[i].data(), totals_[i].size(), scale, false);
    }
  }

  void next_window() override { sums_.next_window(); }

 private:
  void send_sealed(const Reduction& sending) {
    while (const auto bucket = sums_.take_bucket()) sender_.send(*bucket, sending);
  }

  std::vector<std::span<float>> gradients_;
  std::vector<std::span<const float>> totals_;
  GradientSum sums_;
  /// Last, so that its calls end before the sums go.
  BucketSender sender_;
};

/// A window's sums on the device. Terms are added on the caller's stream, so its next pass cannot overwrite
/// one too early.
class DeviceSums final : public WindowSums {
 public:
  DeviceSums(Communicator& comm, std::span<const Buffer> gradients, const AccumulatorOptions& options)
      : comm_stream_(comm),
        callers_(comm_stream_.borrow(options.buckets.stream)),
        gradients_(gradients.begin(), gradients.end()),
        extents_(end_to_end(gradients)),
        type_(options.exact ? DataType::int64 : DataType::float32),
        bound_(term_bound(sum_options(comm, options).exact_terms)),
        queue_(make_queue(extents_, sum_options(comm, options))),
        sums_(comm_stream_.gpu(), (extents_.back().first + extents_.back().count) * size_of(type_)),
        rejected_(comm_stream_.gpu(), sizeof(std::uint64_t)),
        squares_(comm_stream_.gpu()),
        has_term_(gradients.size()),
        sender_(comm, buckets(), Reduction().compressed(options.compression), options.buckets, comm_stream_) {
    callers_.zero(rejected_.data(), rejected_.size());
  }

  void take(std::span<const std::size_t> tensors, double weight,
            const std::optional<Reduction>& sending) override {
    if (weight > 0 && !tensors.empty()) add(tensors, weight);
    if (!sending) return;
    for (const std::size_t tensor : tensors) seal(tensor);
    send_sealed(*sending);
  }

  bool finish(const Reduction& sending) override {
    for (std::size_t tensor = 0; tensor < gradients_.size(); ++tensor) {
      if (!queue_.is_marked(tensor)) seal(tensor);
    }
    send_sealed(sending);
    sender_.wait();
    if (!exact()) return true;
    std::uint64_t rejected = 0;
    comm_stream_.stream().transfer(&rejected, rejected_.data(), sizeof rejected);
    if (rejected != 0) callers_.zero(rejected_.data(), rejected_.size());
    return rejected == 0;
  }

  double norm() override {
    totals_.clear();
    for (std::size_t i = 0; i < gradients_.size(); ++i)
      totals_.push_back({gradients_[i].data(), sum_of(i), extents_[i].count});
    if (exact()) {
      device::from_fixed(comm_stream_.stream(), totals_);
      for (device::Move& move : totals_) move.in = move.out;
    }
    return std::sqrt(squares_.of(comm_stream_.stream(), totals_));
  }

  void write(float scale) override {
    device::accumulate(comm_stream_.stream(), totals_, scale, false);
    comm_stream_.wait();
  }

  void next_window() override {
    queue_.next_round();
    has_term_.assign(has_term_.size(), false);
  }

 private:
  [[nodiscard]] bool exact() const { return type_ == DataType::int64; }
  [[nodiscard]] std::byte* sum_of(std::size_t tensor) const {
    return sums_.data() + extents_[tensor].first * size_of(type_);
  }

  [[nodiscard]] std::vector<DeviceSender::Tensors> buckets() const {
    std::vector<DeviceSender::Tensors> all;
    for (const Bucket& bucket : queue_.buckets()) {
      all.push_back({Buffer(sum_of(bucket.tensors.front()), bucket.count, type_, Memory::device)});
    }
    return all;
  }

  void add(std::span<const std::size_t> tensors, double weight) {
    // A pass gives a term to every tensor or to none.
    const bool has_term = has_term_[tensors.front()];
    std::vector<device::Move> moves;
    for (const std::size_t tensor : tensors) {
      moves.push_back({sum_of(tensor), gradients_[tensor].data(), extents_[tensor].count});
      has_term_[tensor] = true;
    }
    if (!exact()) return device::accumulate(callers_, moves, static_cast<float>(weight), has_term);
    device::accumulate_fixed(callers_, moves, weight, bound_, has_term,
                             reinterpret_cast<std::uint64_t*>(rejected_.data()));
  }

  void seal(std::size_t tensor) {
    queue_.mark(tensor);
    if (!has_term_[tensor]) callers_.zero(sum_of(tensor), extents_[tensor].count * size_of(type_));
  }

  void send_sealed(const Reduction& sending) {
    while (const auto bucket = queue_.take()) sender_.send(*bucket, sending);
  }

  CommStream comm_stream_;
  device::Stream callers_;
  std::vector<Buffer> gradients_;
  std::vector<Extent> extents_;
  DataType type_;
  double bound_;
  BucketQueue queue_;
  device::Allocation sums_;
  device::Allocation rejected_;
  device::SquareSum squares_;
  std::vector<bool> has_term_;
  /// From each sum, as floats, to its tensor.
  std::vector<device::Move> totals_;
  /// Last, so that its calls end before the sums go.
  DeviceSender sender_;
};

}  // namespace

std::unique_ptr<WindowSums> make_window_sums(Communicator& comm, std::span<const Buffer> gradients,
                                             const AccumulatorOptions& options) {
  if (memory_of(gradients) == Memory::device) return std::make_unique<DeviceSums>(comm, gradients, options);
  return std::make_unique<HostSums>(comm, gradients, options);
}

}  // namespace lockstep
