// Holds each strategy on three ranks to its rule, written out plainly for one process with none of the
// trainer's code. A strategy without a rule of its own is held to plain SGD.

#include <algorithm>
#include <numeric>

#include "models/training/threaded_training.hpp"

namespace lockstep::testing {
namespace {

using Vector = std::vector<float>;

constexpr int rank_count = 3;
constexpr float learning_rate = 0.05F;
constexpr float momentum = 0.9F;

/// Each epoch has batches of 11, 11 and 3. Rank 0 makes two passes, and in the last batch rank 2 none.
constexpr std::size_t epoch = 25;
constexpr std::size_t batch_size = 11;
constexpr std::size_t micro_batch = 3;
constexpr int step_count = 8;

class Simulation {
 public:
  explicit Simulation(std::string method) : method_(std::move(method)) {}

  void expect_plain(const std::string& strategy);
  void expect_local_sgd();
  void expect_dgc();

 private:
  static TrainingConfig config(const StrategyConfig& strategy) {
    return {.model = "lenet",
            .steps = step_count,
            .batch = batch_size,
            .micro_batch = micro_batch,
            .shuffle = false,
            .schedule = {.rate = learning_rate},
            .strategy = strategy};
  }

  Vector trained(const StrategyConfig& strategy) {
    return train_on_threads(rank_count, config(strategy), data_, method_).weights;
  }

  struct Share {
    /// Of this rank's samples' losses, over the samples of all ranks.
    Vector gradient;
    float samples = 0;
    float all_samples = 0;
  };

  Share share_of(int rank, int step, const Vector& weights) {
    const std::size_t first = (step - 1) % 3 * batch_size;
    const std::size_t end = std::min(first + batch_size, epoch);
    Share share{zeros(), 0, static_cast<float>(end - first)};
    std::ranges::copy(weights, network_.parameters().begin());
    for (std::size_t start = first + rank * micro_batch; start < end; start += rank_count * micro_batch) {
      std::vector<std::size_t> samples(std::min(micro_batch, end - start));
      std::iota(samples.begin(), samples.end(), start);
      Batch batch;
      data_.train.fill(samples, batch);
      network_.train(batch, {.scale = 1 / share.all_samples});
      add(share.gradient, network_.gradient(), 1);
      share.samples += static_cast<float>(samples.size());
    }
    return share;
  }

  static void add(Vector& sum, std::span<const float> values, float factor) {
    for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += factor * values[i];
  }

  static void sgd(Vector& weights, Vector& velocity, const Vector& gradient, float scale = 1) {
    for (float& speed : velocity) speed *= momentum;
    add(velocity, gradient, scale);
    add(weights, velocity, -learning_rate);
  }

  [[nodiscard]] Vector zeros() const { return Vector(first_weights_.size()); }

  std::string method_;
  Dataset data_ = small_data(epoch);
  Network network_{network_options(config({}), data_)};
  Vector first_weights_{network_.parameters().begin(), network_.parameters().end()};
};

void Simulation::expect_plain(const std::string& strategy) {
  Vector weights = first_weights_;
  Vector velocity = zeros();
  for (int step = 1; step <= step_count; ++step) {
    Vector gradient = zeros();
    for (int rank = 0; rank < rank_count; ++rank) add(gradient, share_of(rank, step, weights).gradient, 1);
    sgd(weights, velocity, gradient);
  }
  EXPECT_LT(distance(trained({strategy}), weights), 1e-5);
}

void Simulation::expect_local_sgd() {
  constexpr int period = 3;
  std::vector<Vector> weights(rank_count, first_weights_);
  std::vector<Vector> velocities(rank_count, zeros());
  std::vector<float> seen(rank_count);
  for (int step = 1; step <= step_count; ++step) {
    for (int rank = 0; rank < rank_count; ++rank) {
      const Share share = share_of(rank, step, weights[rank]);
      sgd(weights[rank], velocities[rank], share.gradient, share.all_samples / std::max(share.samples, 1.0F));
      seen[rank] += share.samples;
    }
    if (step % period != 0 && step != step_count) continue;
    Vector mean = zeros();
    for (int rank = 0; rank < rank_count; ++rank)
      add(mean, weights[rank], seen[rank] / (seen[0] + seen[1] + seen[2]));
    weights.assign(rank_count, mean);
    seen.assign(rank_count, 0);
  }
  EXPECT_LT(distance(trained({.name = "local_sgd", .sync_every = period}), weights[0]), 1e-5);
  EXPECT_GT(distance(trained({.name = "local_sgd", .sync_every = period + 1}), weights[0]), 1e-3);
}

void Simulation::expect_dgc() {
  constexpr double density = 0.02;
  Vector weights = first_weights_;
  Vector velocity = zeros();
  std::vector<Vector> residuals(rank_count, zeros());
  for (int step = 1; step <= step_count; ++step) {
    Vector gradient = zeros();
    for (int rank = 0; rank < rank_count; ++rank) {
      Vector& residual = residuals[rank];
      add(residual, share_of(rank, step, weights).gradient, 1);
      std::vector<std::size_t> order(residual.size());
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [values = residual.data()](std::size_t a, std::size_t b) {
        return std::abs(values[a]) > std::abs(values[b]);
      });
      order.resize(static_cast<std::size_t>(std::ceil(density * static_cast<double>(order.size()))));
      for (const std::size_t i : order) gradient[i] += std::exchange(residual[i], 0);
    }
    sgd(weights, velocity, gradient);
  }
  EXPECT_LT(distance(trained({.name = "dgc", .density = density}), weights), 1e-6);
  EXPECT_GT(distance(trained({.name = "dgc", .density = 1}), weights), 1e-3);
}

class Strategies : public ::testing::TestWithParam<std::string> {};

TEST_P(Strategies, FollowTheirRules) {
  for (const char* method : {"shm", "tcp"}) {
    SCOPED_TRACE(method);
    Simulation simulation(method);
    if (GetParam() == "local_sgd") {
      simulation.expect_local_sgd();
    } else if (GetParam() == "dgc") {
      simulation.expect_dgc();
    } else {
      simulation.expect_plain(GetParam());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Strategies, ::testing::ValuesIn(strategy_names()),
                         [](const auto& test) { return test.param; });

}  // namespace

}  // namespace lockstep::testing
