#include "collectives/training/norm.hpp"
#include "collectives/training/window_sums.hpp"
#include "lib/kernels/training.hpp"

namespace lockstep {
namespace {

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

}  // namespace

std::unique_ptr<WindowSums> sums_on_host(Communicator& comm, std::span<const Buffer> gradients,
                                         const AccumulatorOptions& options) {
  return std::make_unique<HostSums>(comm, gradients, options);
}

}  // namespace lockstep
