#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <set>

#include "layouts.hpp"
#include "lib/hash.hpp"
#include "verifier/verifier.hpp"

namespace lockstep::verifier {
namespace {

constexpr std::array planned{Collective::all_reduce, Collective::reduce,         Collective::broadcast,
                             Collective::all_gather, Collective::reduce_scatter, Collective::all_to_all,
                             Collective::gather,     Collective::scatter};

/// "direct" stands in for the others, and is proved under its own name.
std::vector<Collective> own_collectives(const Algorithm& algorithm) {
  const std::vector<int> hosts = hosts_of(2, 4);
  std::vector<Collective> own;
  for (const Collective collective : planned) {
    if (algorithm.plan({collective, 0, 4, 0, hosts})) own.push_back(collective);
  }
  EXPECT_FALSE(own.empty()) << algorithm.name << " plans nothing, so nothing would be proved";
  return own;
}

std::set<int> roots_to_try(Collective collective, int size) {
  if (!has_root(collective)) return {0};
  std::set<int> roots{0, size - 1, static_cast<int>(fold(0, size) % size)};
  for (int root = 0; size <= 16 && root < size; ++root) roots.insert(root);
  return roots;
}

std::set<std::vector<int>> layouts_to_try(const Algorithm& algorithm, int size) {
  if (algorithm.name != "hierarchical") return {hosts_of(4, size)};
  return {hosts_of(size, size),
          hosts_of(1, size),
          hosts_of(2, size),
          hosts_of(8, size),
          hosts_of(std::max(1, size - 1), size),
          dealt_over(2, size),
          dealt_over(3, size),
          hosts_by(size, [&](int rank) { return static_cast<int>(fold(size, rank) % 5); })};
}

testing::AssertionResult is_proved(const Algorithm& algorithm, const World& world) {
  try {
    prove(world, plans_of(algorithm, world));
    return testing::AssertionSuccess();
  } catch (const Refutation& refutation) {
    return testing::AssertionFailure()
           << fmt::format("{} of {} ranks, root {}, hosts {}: {}", name_of(world.collective), world.size,
                          world.root, testing::PrintToString(world.hosts), refutation.what());
  }
}

class Proofs : public testing::TestWithParam<Algorithm> {};

TEST_P(Proofs, HoldForEverySizeUpTo64) {
  for (int size = 1; size <= 64; ++size) {
    for (const std::vector<int>& hosts : layouts_to_try(GetParam(), size)) {
      for (const Collective collective : own_collectives(GetParam())) {
        for (const int root : roots_to_try(collective, size)) {
          ASSERT_TRUE(is_proved(GetParam(), {collective, size, root, hosts}));
        }
      }
    }
  }
}

TEST_P(Proofs, HoldForSamplesUpTo1024) {
  for (const int size : {65, 100, 127, 129}) {
    for (const Collective collective : own_collectives(GetParam())) {
      ASSERT_TRUE(is_proved(GetParam(), {collective, size, size / 3, dealt_over(7, size)}));
    }
  }
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // Minutes there, on the same code paths.
  World world{Collective::all_reduce, 1024, 0, hosts_of(8, 1024)};
  // Where all_reduce has millions of steps, it would take longer than all other proofs together.
  if (make_plan(GetParam(), {world.collective, 0, world.size, 0, world.hosts}).steps.size() > 2000) {
    world.collective = Collective::reduce;
    ASSERT_TRUE(is_proved(GetParam(), {Collective::all_reduce, 512}));
  }
  ASSERT_TRUE(is_proved(GetParam(), world));
#endif
}

INSTANTIATE_TEST_SUITE_P(Algorithms, Proofs,
                         testing::ValuesIn(all_algorithms().begin(), all_algorithms().end()),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(Hierarchical, HoldsOnAnyLayout) {
  const Algorithm& algorithm = find_algorithm("hierarchical");
  EXPECT_TRUE(rc::check([&] {
    const int size = *rc::gen::inRange(2, 40);
    const auto labels =
        *rc::gen::container<std::vector<int>>(size, rc::gen::inRange(0, *rc::gen::inRange(2, 9)));
    const int root = *rc::gen::inRange(0, size);
    for (const Collective collective : planned) {
      const World world{collective, size, root, hosts_by(size, [&](int rank) { return labels[rank]; })};
      prove(world, plans_of(algorithm, world));
    }
  }));
}

TEST(MakePlan, ServesEveryCollectiveUnderEveryName) {
  const std::vector<std::pair<Collective, Collective>> aliases{
      {Collective::barrier, Collective::all_reduce},
      {Collective::all_gather_v, Collective::all_gather},
      {Collective::all_to_all_v, Collective::all_to_all}};
  for (const Algorithm& algorithm : all_algorithms()) {
    for (const int size : {1, 2, 5}) {
      for (const Collective collective : planned) {
        EXPECT_TRUE(is_proved(algorithm, {collective, size, size - 1, {}})) << algorithm.name;
      }
      for (const auto& [alias, fixed] : aliases) {
        EXPECT_NO_THROW(prove({fixed, size}, plans_of(algorithm, {alias, size, 0, hosts_of(2, size)})))
            << algorithm.name;
      }
    }
  }
}

TEST(FindAlgorithm, RefusesAnUnknownNameWithTheChoices) {
  try {
    find_algorithm("rign");
    FAIL() << "accepted";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::invalid_argument);
    EXPECT_TRUE(std::string_view(error.what()).find("'rign'; choose from: ring, ") != std::string_view::npos);
  }
}

}  // namespace
}  // namespace lockstep::verifier
