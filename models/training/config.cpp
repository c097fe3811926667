#include "models/training/config.hpp"

#include <algorithm>
#include <limits>

#include "lib/aligned_memory.hpp"
#include "lib/fail.hpp"
#include "models/training/strategy.hpp"

namespace lockstep {
namespace {

/// Those that decide the result, and so cannot change when a run is resumed.
template <class Config, class Visit>
void each_deciding_field(Config& c, Visit visit) {
  visit("model", c.model);
  visit("init", c.init);
  visit("batch", c.batch);
  visit("micro_batch", c.micro_batch);
  visit("seed", c.seed);
  visit("shuffle", c.shuffle);
  visit("exact", c.exact);
  visit("sync_bn", c.sync_batch_norm);
  visit("optimizer", c.optimizer.name);
  visit("momentum", c.optimizer.momentum);
  visit("nesterov", c.optimizer.nesterov);
  visit("weight_decay", c.optimizer.weight_decay);
  visit("clip", c.optimizer.clip_norm);
  visit("schedule", c.schedule.name);
  visit("lr", c.schedule.rate);
  visit("warmup", c.schedule.warmup);
  visit("decay_every", c.schedule.decay_every);
  visit("decay_factor", c.schedule.decay_factor);
}

template <class Config, class Visit>
void each_stored_field(Config& c, Visit visit) {
  each_deciding_field(c, visit);
  visit("data", c.data);
  visit("epochs", c.epochs);
  visit("steps", c.steps);
  visit("checkpoint_every", c.recovery.checkpoint_every);
}

template <class Config, class Visit>
void each_field(Config& c, Visit visit) {
  each_stored_field(c, visit);
  visit("synthetic_samples", c.synthetic_samples);
  visit("save", c.save);
  visit("history", c.history);
  visit("evaluate", c.evaluate);
  visit("strategy", c.strategy.name);
  visit("bucket_bytes", c.strategy.buckets.bytes);
  visit("overlap", c.strategy.buckets.overlap);
  visit("sync_every", c.strategy.sync_every);
  visit("density", c.strategy.density);
  visit("in_place", c.recovery.in_place);
  visit("commit_interval", c.recovery.commit_interval);
  visit("checkpoints", c.recovery.checkpoints);
  visit("resume", c.recovery.resume);
  visit("generation", c.recovery.generation);
}

template <class T>
T field_of(const JsonObject& object, std::string_view key) {
  if constexpr (std::is_same_v<T, std::string>) {
    return object.text(key);
  } else if constexpr (std::is_same_v<T, bool>) {
    return object.flag(key);
  } else if constexpr (std::is_same_v<T, double>) {
    return object.number(key);
  } else {
    return static_cast<T>(object.integer(key));
  }
}

std::string flag_of(std::string_view key) {
  std::string flag = key == "shuffle" ? "--no-shuffle" : fmt::format("--{}", key);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

void check_optimizer(const OptimizerConfig& optimizer, const ScheduleConfig& schedule) {
  if (optimizer.momentum >= 1) refuse("--momentum must be below 1, not {}", optimizer.momentum);
  if (optimizer.nesterov && (optimizer.name != "sgd" || optimizer.momentum == 0)) {
    refuse("--nesterov needs --optimizer sgd and a --momentum above 0");
  }
  if (schedule.decay_factor > 1) refuse("--decay-factor must be at most 1, not {}", schedule.decay_factor);
  if (std::max(schedule.rate, optimizer.weight_decay) > std::numeric_limits<float>::max()) {
    refuse("--lr and --weight-decay must fit in a float32");
  }
}

}  // namespace

std::size_t default_micro_batch(const TrainingConfig& config, int ranks) {
  return config.exact ? std::min<std::size_t>(ceil_div(config.batch, 2), 64)
                      : std::min<std::size_t>(ceil_div(config.batch, ranks), 256);
}

void check_config(const TrainingConfig& config) {
  if (config.epochs == 0 && config.steps == 0) refuse("a run needs a number of --epochs or of --steps");
  if (config.micro_batch < 1 || config.micro_batch > config.batch) {
    refuse("--micro-batch must be from 1 to the --batch of {}, not {}", config.batch, config.micro_batch);
  }
  if (config.exact && config.sync_batch_norm) {
    refuse("--exact cannot be used with --sync-bn, whose statistics depend on the number of ranks");
  }
  const bool lossless = find_strategy(config.strategy.name).lossless;
  if (config.exact && !lossless) {
    refuse("--exact needs a lossless strategy, and {} depends on the number of ranks", config.strategy.name);
  }
  if (config.recovery.in_place || !config.recovery.checkpoints.empty() || !config.recovery.resume.empty()) {
    require_replicated(config.strategy.name, "recovery");
  }
  if (config.strategy.density <= 0 || config.strategy.density > 1) {
    refuse("--density must be above 0 and at most 1, not {}", config.strategy.density);
  }
  check_optimizer(config.optimizer, config.schedule);
}

JsonObject all_settings(const TrainingConfig& config) {
  JsonObject object;
  each_field(config, [&](std::string_view key, const auto& value) { object.set(key, value); });
  return object;
}

JsonObject stored_settings(const TrainingConfig& config) {
  JsonObject object;
  each_stored_field(config, [&](std::string_view key, const auto& value) { object.set(key, value); });
  return object;
}

void adopt_settings(TrainingConfig& config, const JsonObject& stored,
                    const std::function<bool(const std::string& flag)>& is_given) {
  each_deciding_field(config, [&]<class T>(std::string_view key, const T& value) {
    const std::string flag = flag_of(key);
    const T earlier = field_of<T>(stored, key);
    if (!is_given(flag) || value == earlier) return;
    const std::string text = std::is_same_v<T, bool> ? "" : fmt::format("{}", earlier);
    refuse("{} decides the result, and the checkpoint's run had {}; leave the flag out to resume it", flag,
           text.empty() ? "none" : text);
  });
  // The two limits are one setting, since the run ends at whichever comes first.
  const bool has_length = is_given("--epochs") || is_given("--steps");
  each_stored_field(config, [&]<class T>(std::string_view key, T& value) {
    if (!(key == "epochs" || key == "steps" ? has_length : is_given(flag_of(key)))) {
      value = field_of<T>(stored, key);
    }
  });
}

}  // namespace lockstep
