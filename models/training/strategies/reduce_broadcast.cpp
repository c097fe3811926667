// Each bucket is reduced to one rank, which broadcasts the sum. The ranks take turns as the root.

#include "models/training/strategy.hpp"

namespace lockstep {
namespace {

class ReduceBroadcast : public Strategy {
 public:
  ReduceBroadcast(Communicator& comm, std::size_t weights, bool overlap)
      : Strategy(comm, weights), overlap_(overlap) {}

  void send(Buffer values) override {
    const Buffer bucket = counted().pack(values);
    if (overlap_) requests_.push_back(comm().async().reduce(bucket, root_of(buckets_.size())));
    buckets_.push_back(bucket);
  }

  void exchange(GradientSum& /*sums*/, const StepInfo& /*info*/) override {
    for (Request& request : requests_) request.wait();
    for (std::size_t i = 0; i < buckets_.size(); ++i) {
      if (!overlap_) comm().reduce(buckets_[i], root_of(i));
      comm().broadcast(buckets_[i], root_of(i));
    }
    requests_.clear();
    buckets_.clear();
    counted().unpack();
  }

 private:
  [[nodiscard]] int root_of(std::size_t bucket) const { return static_cast<int>(bucket % comm().size()); }

  bool overlap_;
  std::vector<Buffer> buckets_;
  std::vector<Request> requests_;
};

}  // namespace

std::unique_ptr<Strategy> make_reduce_broadcast(Communicator& comm, std::size_t weights,
                                                const StrategyConfig& config) {
  return std::make_unique<ReduceBroadcast>(comm, weights, config.buckets.overlap);
}

}  // namespace lockstep
