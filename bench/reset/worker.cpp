// An elastic job whose step is one small allreduce.
#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include <lockstep/elastic.hpp>

#include "bench/reset/device_state.hpp"
#include "bench/reset/reset_timing.hpp"
#include "lib/fail.hpp"
#include "lib/json_object.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::bench {
namespace {

std::int64_t reset_setting(const char* name) {
  const auto value = to_integer(environment_variable(name).value_or(""));
  if (!value || *value < 0) refuse("{} must be a whole number; `lockstep bench reset` sets it", name);
  return *value;
}

std::int64_t nanoseconds_of(Clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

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
      state_.assign(bytes, intact);
    }
  }

  void run() {
    if (!log_) fail_system("open the log of resets");
    group_.add("state", state_);
    group_.on_reset([this](Communicator& /*comm*/, const Reset& reset) { reset_ = reset; });
    const auto ending = group_.run(
        [this](Communicator& comm) { reset_.generation == 1 ? step_until_the_kill(comm) : resume(comm); });
    if (ending != ElasticGroup::Ending::finished) fail(ErrorCode::aborted, "the job did not recover");
    if (std::count(state_.begin(), state_.end(), intact) != std::ssize(state_) ||
        (on_device_ && !on_device_->is_intact())) {
      fail(ErrorCode::mismatch, "the state is wrong after the reset");
    }
    log(JsonObject()
            .set("ranks", ranks_)
            .set("noticed", nanoseconds_of(reset_.noticed))
            .set("formed", nanoseconds_of(reset_.formed))
            .set("synced", nanoseconds_of(reset_.synced))
            .set("resumed", nanoseconds_of(resumed_))
            .set("repeated", std::max<std::int64_t>(begun_ - reset_.steps, 0)));
  }

 private:
  static constexpr std::uint8_t intact = 1;

  void count_ranks(Communicator& comm) {
    ranks_ = 1;
    comm.all_reduce(Buffer(&ranks_, 1));
  }

  void step_until_the_kill(Communicator& comm) {
    // Survivors at the same step send each other nothing, so one falls behind, and forgets what it has.
    const bool lags = (!state_.empty() || on_device_) && comm.rank() == (victim_ + 1) % comm.size();
    if (lags) std::fill(state_.begin(), state_.end(), 0);
    if (lags && on_device_) on_device_->clear();
    while (true) {
      begun_ = group_.steps() + 1;
      count_ranks(comm);
      if (!lags) group_.commit();
      if (comm.rank() != victim_ || group_.steps() != last_step_) continue;
      log(JsonObject().set("killed", nanoseconds_of(Clock::now())));
      raise(SIGKILL);
    }
  }

  void resume(Communicator& comm) {
    count_ranks(comm);
    resumed_ = Clock::now();
  }

  void log(const JsonObject& entry) const {
    if (!write_fully(log_.get(), entry.json() + '\n')) fail_system("write the log of resets");
  }

  std::int64_t victim_ = reset_setting(reset_victim_variable);
  std::int64_t last_step_ = reset_setting(reset_step_variable);
  std::vector<std::uint8_t> state_;
  std::optional<DeviceState> on_device_;
  Descriptor log_{
      open(environment_variable(reset_log_variable).value_or("").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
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
