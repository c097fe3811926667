// An elastic job whose step is one small allreduce.
#include <algorithm>

#include <lockstep/elastic.hpp>

#include "bench/reset/device_state.hpp"
#include "bench/reset/reset_log.hpp"
#include "lib/fail.hpp"

namespace lockstep::bench {
namespace {

/// The state must be on its GPU before there is a communicator to choose one.
int gpu_of_worker() { return static_cast<int>(reset_setting("LOCKSTEP_PLUGIN_RANK") % device::count_gpus()); }

/// Steps until the victim dies, and logs when each part of the reset ended.
class ResetRank {
 public:
  explicit ResetRank(std::optional<int> gpu)
      : group_(ElasticGroup::from_environment({.communicator = {.device = gpu}})) {
    const auto bytes = static_cast<std::size_t>(reset_setting(reset_bytes_variable));
    if (gpu) {
      on_device_.emplace(*gpu, bytes);
      for (const Buffer& part : on_device_->parts()) group_.add("tensor", part);
    } else {
      state_.assign(bytes, intact_byte);
    }
  }

  void run() {
    group_.add("state", state_);
    group_.on_reset([this](Communicator& /*comm*/, const Reset& reset) { reset_ = reset; });
    const auto ending = group_.run(
        [this](Communicator& comm) { reset_.generation == 1 ? step_until_the_kill(comm) : resume(comm); });
    if (ending != ElasticGroup::Ending::finished) fail(ErrorCode::aborted, "the job did not recover");
    if (std::count(state_.begin(), state_.end(), intact_byte) != std::ssize(state_) ||
        (on_device_ && !on_device_->is_intact())) {
      fail(ErrorCode::mismatch, "the state is wrong after the reset");
    }
    log_.write(survivor_entry(ranks_, reset_.noticed, reset_.formed, reset_.synced, resumed_)
                   .set("repeated", std::max<std::int64_t>(begun_ - reset_.steps, 0)));
  }

 private:
  void step_until_the_kill(Communicator& comm) {
    // Survivors at the same step send each other nothing, so one falls behind, and forgets what it has.
    const bool lags = (!state_.empty() || on_device_) && comm.rank() == (log_.victim + 1) % comm.size();
    if (lags) std::fill(state_.begin(), state_.end(), 0);
    if (lags && on_device_) on_device_->clear();
    while (true) {
      begun_ = group_.steps() + 1;
      count_ranks(comm);
      if (!lags) group_.commit();
      if (comm.rank() == log_.victim && group_.steps() == log_.last_step) log_.die();
    }
  }

  void resume(Communicator& comm) {
    ranks_ = count_ranks(comm);
    resumed_ = Clock::now();
  }

  ResetLog log_;
  std::vector<std::uint8_t> state_;
  std::optional<DeviceState> on_device_;
  ElasticGroup group_;
  Reset reset_;
  std::int64_t begun_ = 0;
  std::int32_t ranks_ = 0;
  Clock::time_point resumed_;
};

}  // namespace

void reset_worker(const ResetTask& task) {
  ResetRank(task.on_device ? std::optional(gpu_of_worker()) : std::nullopt).run();
}

}  // namespace lockstep::bench
