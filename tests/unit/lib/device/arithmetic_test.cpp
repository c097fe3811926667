// The kernels that compute, against the CPU's, the checker's own arithmetic, and formulas written out here.
#include <algorithm>
#include <cmath>
#include <deque>

#include "fixture.hpp"
#include "lib/kernels/simd.hpp"
#include "lib/kernels/training.hpp"
#include "suites/conformance/oracle/numbers.hpp"

namespace lockstep::device {
namespace {

using conformance::Numbers;
using enum DataType;

class Arithmetic : public KernelTest {
 protected:
  using OnDevice = std::function<void(Moves)>;
  using OnHost = std::function<void(std::byte* out, const std::byte* in, std::size_t count)>;
  using Contents = std::function<Bytes(std::size_t bytes, std::uint64_t seed)>;

  /// More tensors than one launch takes, of every edge size, aligned alike and not.
  void compare(DataType out_type, DataType in_type, const OnDevice& on_device, const OnHost& on_host,
               const Contents& inputs = random_bytes, const Contents& outputs = random_bytes) {
    const std::size_t out_size = size_of(out_type);
    const std::size_t in_size = size_of(in_type);
    std::deque<Guarded> ins;
    std::deque<Guarded> outs;
    std::vector<Bytes> expected;
    std::vector<Move> moves;
    for (const std::size_t count : edge_counts(std::max(out_size, in_size))) {
      for (const std::size_t offsets : {0, 1, 10, 11, 32, 33, 57, 75}) {
        const Bytes in = inputs(count * in_size, moves.size());
        expected.push_back(outputs(count * out_size, ~moves.size()));
        moves.push_back({outs.emplace_back(stream(), expected.back(), offsets / 10 * out_size).data(),
                         ins.emplace_back(stream(), in, offsets % 10 * in_size).data(), count});
        if (count != 0) on_host(expected.back().data(), in.data(), count);
      }
    }
    on_device(moves);
    const Numbers& numbers = Numbers::of(out_type);
    for (std::size_t i = 0; i < moves.size(); ++i) {
      const Bytes actual = outs[i].read();
      if (actual == expected[i]) continue;
      for (std::size_t index = 0; index < moves[i].count; ++index) {
        const auto got = numbers.load(actual.data(), index);
        const auto wanted = numbers.load(expected[i].data(), index);
        // A GPU's arithmetic keeps no NaN's payload.
        if (got == wanted || (numbers.is_nan(got) && numbers.is_nan(wanted))) continue;
        FAIL() << name_of(in_type) << " to " << name_of(out_type) << ": element " << index << " of tensor "
               << i << " is " << numbers.text(got) << ", not " << numbers.text(wanted);
      }
    }
  }

  /// The kernel and the CPU's loop share the code for one element, so each is held to the reference.
  void compare_both(DataType out_type, DataType in_type, const OnDevice& kernel, const OnHost& cpu_loop,
                    const OnHost& reference, const Contents& inputs, const Contents& outputs = random_bytes) {
    compare(out_type, in_type, kernel, reference, inputs, outputs);
    if (GetParam() != "cpu") return;
    SCOPED_TRACE("the CPU's loop");
    const auto on_cpu = [&](Moves moves) {
      for (const Move& move : moves)
        cpu_loop(static_cast<std::byte*>(move.out), static_cast<const std::byte*>(move.in), move.count);
    };
    compare(out_type, in_type, on_cpu, reference, inputs, outputs);
  }
};

template <class T>
T* as(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}

template <class T>
const T* as(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

/// Of like size, so that sums round and a fused multiply-add would show.
Bytes gradients(std::size_t bytes, std::uint64_t seed) {
  std::vector<float> values(bytes / sizeof(float));
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(static_cast<std::int32_t>(fold(seed, i))) * 0x1p-29F;
  return bytes_of(values);
}

Bytes fixed_sums(std::size_t bytes, std::uint64_t seed) {
  std::vector<std::int64_t> values(bytes / 8);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<std::int64_t>(fold(seed, i)) >> (2 + i % 60);
  return bytes_of(values);
}

TEST_P(Arithmetic, CopiesKeepEveryBit) {
  for (const DataType type : {uint8, uint16, uint32, uint64}) {
    compare(
        type, type, [&](Moves moves) { convert(stream(), moves, type, type); },
        [&](std::byte* out, const std::byte* in, std::size_t count) {
          std::memcpy(out, in, count * size_of(type));
        });
  }
}

TEST_P(Arithmetic, ScalingAndCastingMatchTheCpu) {
  std::vector<std::pair<DataType, DataType>> pairs;
  for (const DataType type : all_data_types) {
    if (is_float(type)) pairs.emplace_back(type, type);
  }
  for (const DataType wide : {float32, float64}) {
    for (const DataType wire : {float16, bfloat16}) pairs.insert(pairs.end(), {{wide, wire}, {wire, wide}});
  }
  constexpr double factor = 1.0 / 3;
  for (const auto& pair : pairs) {
    const DataType to = pair.first;
    const DataType from = pair.second;
    const DataType real = to == float64 || from == float64 ? float64 : float32;
    const auto change = [](Bytes in, DataType out_type, DataType in_type) {
      if (out_type == in_type) return in;
      const std::size_t count = in.size() / size_of(in_type);
      if (in_type != float32) {
        Bytes floats(count * sizeof(float));
        kernels().to_float32(in_type)(floats.data(), in.data(), count);
        in = floats;
      }
      if (out_type == float32) return in;
      Bytes out(count * size_of(out_type));
      kernels().from_float32(out_type)(out.data(), in.data(), count);
      return out;
    };
    compare(
        to, from, [&](Moves moves) { convert(stream(), moves, to, from, factor); },
        [&](std::byte* out, const std::byte* in, std::size_t count) {
          Bytes values = change({in, in + count * size_of(from)}, real, from);
          kernels().multiply(real)(values.data(), values.data(), factor, count);
          std::ranges::copy(change(values, to, real), out);
        });
  }
}

TEST_P(Arithmetic, CastingMatchesTheOracle) {
  for (const DataType wire : {float16, bfloat16}) {
    for (const bool narrows : {true, false}) {
      const Numbers& to = Numbers::of(narrows ? wire : float32);
      const Numbers& from = Numbers::of(narrows ? float32 : wire);
      compare(
          to.type, from.type, [&](Moves moves) { convert(stream(), moves, to.type, from.type); },
          [&](std::byte* out, const std::byte* in, std::size_t count) {
            for (std::size_t i = 0; i < count; ++i)
              to.store(out, i, to.encode(from.decode(from.load(in, i))));
          });
    }
  }
}

TEST_P(Arithmetic, AccumulationRoundsTheProductAndThenTheSum) {
  constexpr float weight = 0.3F;
  for (const bool add : {false, true}) {
    for (const Contents& values : {Contents(gradients), Contents(random_bytes)}) {
      compare_both(
          float32, float32, [&](Moves moves) { accumulate(stream(), moves, weight, add); },
          [&](std::byte* out, const std::byte* in, std::size_t count) {
            training_kernels().accumulate(as<float>(out), as<float>(in), count, weight, add);
          },
          [&](std::byte* out, const std::byte* in, std::size_t count) {
            // A double holds the product exactly, and enough of the sum to round it as a float would.
            for (std::size_t i = 0; i < count; ++i) {
              const auto term = static_cast<float>(double{weight} * as<float>(in)[i]);
              as<float>(out)[i] = add ? static_cast<float>(double{as<float>(out)[i]} + term) : term;
            }
          },
          values, values);
    }
  }
}

TEST_P(Arithmetic, FixedPointRoundsToTheNearestUnitAndCountsWhatDoesNotFit) {
  constexpr double weight = 7;
  const auto fits = [](float value) { return std::abs(weight * value) < 0x1p19; };
  for (const bool add : {false, true}) {
    for (const Contents& values : {Contents(gradients), Contents(random_bytes)}) {
      const Guarded rejected(stream(), Bytes(8), 0);
      std::uint64_t too_large = 0;
      compare_both(
          int64, float32,
          [&](Moves moves) {
            accumulate_fixed(stream(), moves, weight, fixed_point_limit, add,
                             as<std::uint64_t>(rejected.data()));
            EXPECT_TRUE(rejected.read() == bytes_of(std::vector{too_large}));
          },
          [&](std::byte* out, const std::byte* in, std::size_t count) {
            EXPECT_EQ(training_kernels().accumulate_fixed(as<std::int64_t>(out), as<float>(in), count, weight,
                                                          fixed_point_limit, add),
                      std::all_of(as<float>(in), as<float>(in) + count, fits));
          },
          [&](std::byte* out, const std::byte* in, std::size_t count) {
            for (std::size_t i = 0; i < count; ++i) {
              const float value = as<float>(in)[i];
              const std::int64_t units = fits(value) ? std::llrint(std::ldexp(weight * value, 32)) : 0;
              as<std::int64_t>(out)[i] = units + (add ? as<std::int64_t>(out)[i] : 0);
              too_large += fits(value) ? 0 : 1;
            }
          },
          values, fixed_sums);
    }
  }
  compare_both(
      float32, int64, [&](Moves moves) { from_fixed(stream(), moves); },
      [](std::byte* out, const std::byte* in, std::size_t count) {
        training_kernels().from_fixed(as<float>(out), as<std::int64_t>(in), count);
      },
      [](std::byte* out, const std::byte* in, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i)
          as<float>(out)[i] =
              static_cast<float>(std::ldexp(static_cast<long double>(as<std::int64_t>(in)[i]), -32));
      },
      fixed_sums);
}

TEST_P(Arithmetic, SquaresSumToTheSameBitsAtEveryAlignment) {
  const SquareSum squares(stream().gpu());
  const auto sum_of = [&](const Bytes& bytes, std::size_t offset) {
    const Guarded values(stream(), bytes, offset);
    const Move whole{values.data(), values.data(), bytes.size() / sizeof(float)};
    return squares.of(stream(), std::vector(70, whole));
  };
  for (const std::size_t count : edge_counts(sizeof(float))) {
    Bytes bytes = gradients(count * sizeof(float), count);
    long double exact = 0;
    for (const long double value : std::span(as<float>(bytes.data()), count)) exact += value * value;
    const auto expected = static_cast<double>(70 * exact);
    EXPECT_NEAR(70 * training_kernels().sum_of_squares(as<float>(bytes.data()), count), expected,
                expected * 1e-13);
    const double sum = sum_of(bytes, 0);
    EXPECT_NEAR(sum, expected, expected * 1e-13);
    EXPECT_EQ(sum_of(bytes, 4), sum);
    if (count == 0) continue;
    const float bad = count % 2 == 0 ? NAN : INFINITY;
    std::memcpy(&bytes[bytes.size() - sizeof bad], &bad, sizeof bad);
    EXPECT_FALSE(std::isfinite(sum_of(bytes, 8)));
  }
}

RUN_ON_CPU_AND_GPU(Arithmetic);

}  // namespace
}  // namespace lockstep::device
