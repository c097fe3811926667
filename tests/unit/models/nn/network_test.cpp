// The promises of network.hpp, on every model.
#include <cstring>
#include <thread>

#include "models/files.hpp"
#include "models/nn/fixtures.hpp"

namespace lockstep {
namespace {

constexpr ImageShape small_image{3, 16, 20};

class EveryModel : public testing::TestWithParam<std::string> {
 protected:
  static Network make(std::size_t max_samples, std::uint64_t seed = 0) {
    return Network({.model = GetParam(), .input = small_image, .max_samples = max_samples, .seed = seed});
  }
};

bool same_bits(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

TEST_P(EveryModel, TheSeedDecidesTheWeights) {
  const Network network = make(1, 5);
  EXPECT_TRUE(same_bits(network.parameters(), make(2, 5).parameters()));
  EXPECT_FALSE(same_bits(network.parameters(), make(1, 6).parameters()));
}

TEST_P(EveryModel, APassGivesTheSameBitsWhateverRanBeforeAndWhereverItWrites) {
  Network fresh = make(3);
  Network used = make(7);
  used.train(synthetic_batch(small_image, 10, 7));
  used.evaluate(synthetic_batch(small_image, 20, 2));
  std::vector<float> memory(fresh.parameters().size() + 1, NAN);
  const std::span<float> misaligned = std::span(memory).subspan(1);
  for (const std::size_t samples : {3, 1}) {
    const Batch batch = synthetic_batch(small_image, 0, samples);
    Score score;
    std::thread([&] { score = used.train(batch, {.gradient = misaligned}); }).join();
    EXPECT_EQ(score.loss_sum, fresh.train(batch).loss_sum);
    EXPECT_TRUE(same_bits(misaligned, fresh.gradient()));
    EXPECT_TRUE(same_bits(used.batch_statistics(), fresh.batch_statistics()));
    EXPECT_TRUE(same_bits(used.buffers(), fresh.buffers()));
  }
}

TEST_P(EveryModel, AnnouncesEachTensorOnceItIsFinalFromLastToFirst) {
  Network network = make(2);
  const std::vector<float> weights = copy_of(network.parameters());
  for (const std::size_t samples : {2, 0}) {
    const Batch batch = synthetic_batch(small_image, 0, samples);
    std::ranges::copy(weights, network.parameters().begin());
    network.train(batch);
    const std::vector<float> expected = copy_of(network.gradient());
    std::ranges::fill(network.gradient(), NAN);
    std::size_t next = network.parameter_tensors().size();
    const auto check_and_spoil = [&](std::size_t index) {
      EXPECT_EQ(index, --next);
      const NamedTensor& tensor = network.parameter_tensors()[index];
      EXPECT_TRUE(same_bits(tensor.in(network.gradient()), tensor.in(std::span(expected)))) << tensor.name;
      std::ranges::fill(tensor.in(network.gradient()), NAN);
      std::ranges::fill(tensor.in(network.parameters()), NAN);
    };
    network.train(batch, {.on_gradient = check_and_spoil});
    EXPECT_EQ(next, 0U);
  }
}

TEST_P(EveryModel, AnEmptyBatchGivesZeros) {
  Network network = make(2);
  network.train(synthetic_batch(small_image, 0, 2));
  EXPECT_EQ(network.train({}).loss_sum, 0);
  EXPECT_TRUE(same_bits(network.gradient(), std::vector<float>(network.gradient().size())));
  EXPECT_TRUE(same_bits(network.batch_statistics(), std::vector<float>(network.buffers().size())));
}

TEST_P(EveryModel, ANanWeightReachesTheLoss) {
  Network network = make(2);
  network.parameters()[0] = NAN;
  const Score score = network.train(synthetic_batch(small_image, 0, 2));
  EXPECT_TRUE(std::isnan(score.loss_sum));
  EXPECT_EQ(score.correct, 0U);
}

INSTANTIATE_TEST_SUITE_P(Network, EveryModel, testing::ValuesIn(model_names()),
                         [](const auto& model) { return model.param; });

TEST(Network, HasAsManyParametersAsPublished) {
  const auto count = [](const char* model, ImageShape input, int classes) {
    return Network({model, input, classes, 1}).parameters().size();
  };
  EXPECT_EQ(count("mlp", {}, 10), 669'706U);
  EXPECT_EQ(count("lenet", {}, 10), 33'580U);
  EXPECT_EQ(count("resnet20", {3, 32, 32}, 10), 272'474U);
  EXPECT_EQ(count("resnet18", {3, 224, 224}, 1000), 11'689'512U);
  EXPECT_EQ(count("resnet50", {3, 224, 224}, 1000), 25'557'032U);
}

TEST(Network, LearnsTheSyntheticData) {
  const Dataset dataset = synthetic_dataset({.train_samples = 640, .test_samples = 200});
  Network network({.max_samples = 200});
  const Batch test = batch_of(dataset.test, 0, 200);
  EXPECT_LT(network.evaluate(test).correct, 60U);
  for (std::size_t step = 0; step < 40; ++step) {
    network.train(batch_of(dataset.train, step % 20 * 32, 32), {.scale = 0.2F / 32});
    float* weight = network.parameters().data();
    for (const float change : network.gradient()) *weight++ -= change;
  }
  EXPECT_GT(network.evaluate(test).correct, 160U);
}

TEST(Network, KnowsItsFootprintWithoutAllocating) {
  const Footprint footprint = footprint_of({.max_samples = SIZE_MAX});
  EXPECT_EQ(footprint.parameter_bytes, 4U * 669'706);
  EXPECT_EQ(footprint.sample_bytes, 4U * (784 + 512 + 512 + 10 + 2 * 784));
}

TEST(Network, RefusesImpossibleOptions) {
  EXPECT_TRUE(refuses([] { Network({.model = "vgg"}); }, "unknown model 'vgg'; choose from mlp"));
  EXPECT_TRUE(refuses([] { Network({.input = {1, 0, 28}}); }, "height must be 1 to"));
  EXPECT_TRUE(refuses([] { Network({.model = "lenet", .input = {1, 15, 28}}); }, "too small for this model"));
  EXPECT_TRUE(refuses([] { Network({.max_samples = 0}); }, "at least one sample"));
  EXPECT_TRUE(refuses([] { Network({.max_samples = SIZE_MAX}); }, "cannot hold a micro-batch"));
}

TEST(Network, RefusesABatchThatDoesNotFit) {
  Network network({.input = small_image, .max_samples = 2});
  Batch batch = synthetic_batch(small_image, 0, 2);
  std::vector<float> small(3);
  EXPECT_TRUE(refuses([&] { network.train(batch, {.gradient = small}); }, "needs room for"));
  EXPECT_TRUE(refuses([&] { network.train(synthetic_batch(small_image, 0, 3)); }, "maximum of 2"));
  EXPECT_TRUE(refuses([&] { network.evaluate(synthetic_batch({}, 0, 2)); }, "pixel values"));
  batch.labels[1] = 10;
  EXPECT_TRUE(refuses([&] { network.train(batch); }, "labels must be 0 to 9"));
}

}  // namespace
}  // namespace lockstep
