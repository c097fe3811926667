// Each bucket is summed over all ranks, and every rank makes the whole update.

#include "models/training/strategy.hpp"

namespace lockstep {
namespace {

class AllReduce : public Strategy {
 public:
  AllReduce(Communicator& comm, std::size_t weights, bool overlap)
      : Strategy(comm, weights), sender_(comm, overlap) {}

  void send(Buffer bucket) override { sender_.send(bucket); }
  void exchange(GradientSum& /*sums*/, const StepInfo& /*info*/) override { sender_.wait(); }

 private:
  BucketSender sender_;
};

}  // namespace

std::unique_ptr<Strategy> make_allreduce(Communicator& comm, std::size_t weights,
                                         const StrategyConfig& config) {
  return std::make_unique<AllReduce>(comm, weights, config.buckets.overlap);
}

}  // namespace lockstep
