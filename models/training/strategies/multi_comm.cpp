// Buckets are dealt over several communicators, whose calls run at the same time.

#include "models/training/strategy.hpp"

namespace lockstep {
namespace {

constexpr int lane_count = 3;

class MultiComm : public Strategy {
 public:
  MultiComm(Communicator& comm, std::size_t weights) : Strategy(comm, weights) {
    for (int i = 0; i < lane_count; ++i) lanes_.push_back(comm.split(0, comm.rank()).value());
  }

  void send(Buffer bucket) override {
    requests_.push_back(lanes_[requests_.size() % lanes_.size()].async().all_reduce(counted().pack(bucket)));
  }

  void exchange(GradientSum& /*sums*/, const StepInfo& /*info*/) override {
    for (Request& request : requests_) request.wait();
    requests_.clear();
    counted().unpack();
  }

 private:
  std::vector<Communicator> lanes_;
  std::vector<Request> requests_;
};

}  // namespace

std::unique_ptr<Strategy> make_multi_comm(Communicator& comm, std::size_t weights,
                                          const StrategyConfig& /*config*/) {
  return std::make_unique<MultiComm>(comm, weights);
}

}  // namespace lockstep
