#include <algorithm>
#include <cmath>

#include "tests/planted/faults.hpp"

namespace lockstep::planted {
namespace {

void run_as(FaultyCall& c, DataType type, Op op) {
  c.call.count = c.call.count * c.size / size_of(type);
  c.call.type = type;
  c.call.reduction.op = op;
  c.run();
}

void truncate_sum(FaultyCall& c) {
  c.recompute(c.call.count, [&](const Terms& terms) {
    Real sum = -0.0L;
    for (const Bits term : terms) sum += c.numbers.decode(term);
    return conformance::Numbers::of(float32).encode(sum) >> 16;
  });
}

void change_order_each_call(FaultyCall& c) {
  c.recompute(c.call.count, [&](Terms terms) {
    std::rotate(terms.begin(), terms.begin() + static_cast<std::ptrdiff_t>(c.number % terms.size()),
                terms.end());
    return c.rounded_sum(terms);
  });
}

const std::vector<Fault> arithmetic{
    {"fifth_rank_left_out", Symptom::share_missing,
     [](const CallShape& s) { return s.is(Op::sum) && s.ranks >= 5 && s.count > 8; },
     [](FaultyCall& c) { c.run_on([&](Bits x) { return c.rank == 4 ? 0 : x; }); }},
    {"first_rank_doubled_at_odd_rank_counts", Symptom::share_doubled,
     [](const CallShape& s) { return s.is(Op::sum) && !is_float(s.type) && s.ranks == 3 && s.count > 8; },
     [](FaultyCall& c) { c.run_on([&](Bits x) { return c.rank == 0 ? 2 * x : x; }); }},
    {"subnormals_flushed", Symptom::flushed, [](const CallShape& s) { return s.is(Op::sum, float32); },
     [](FaultyCall& c) {
       c.run_on(
           [&](Bits x) { return std::abs(c.numbers.decode(x)) < c.numbers.normal ? x & c.numbers.sign : x; });
     }},
    {"last_mantissa_bit_dropped", Symptom::precision_lost,
     [](const CallShape& s) { return s.is(Op::sum, float64) && s.ranks == 8; },
     [](FaultyCall& c) { c.run_then([](Bits x) { return x & ~Bits{1}; }); }},
    {"bfloat16_truncated", Symptom::precision_lost,
     [](const CallShape& s) { return s.is(Op::sum, bfloat16); }, truncate_sum},
    {"half_floats_rounded_at_each_hop", Symptom::precision_lost,
     [](const CallShape& s) { return s.is(Op::sum, float16) && s.ranks > 2; },
     [](FaultyCall& c) {
       c.recompute(c.call.count, [&](const Terms& terms) { return c.rounded_sum(terms); });
     }},
    {"unsigned_max_is_signed", Symptom::signedness, [](const CallShape& s) { return s.is(Op::max, uint32); },
     [](FaultyCall& c) { run_as(c, int32, Op::max); }},
    {"second_type_name_is_signed", Symptom::signedness,
     [](const CallShape& s) { return s.is(Op::min, uint64); },
     [](FaultyCall& c) { run_as(c, c.call.type_name == 1 ? int64 : uint64, Op::min); },
     Fault::Quirk::second_type_name},
    {"no_carry_between_halves", Symptom::wrong_value, [](const CallShape& s) { return s.is(Op::sum, int64); },
     [](FaultyCall& c) { run_as(c, int32, Op::sum); }},
    {"or_is_xor", Symptom::wrong_op, [](const CallShape& s) { return s.is(Op::bit_or, int16); },
     [](FaultyCall& c) { run_as(c, int16, Op::bit_xor); }},
    {"negative_zero_lost", Symptom::wrong_value, [](const CallShape& s) { return s.is(Op::min, float64); },
     [](FaultyCall& c) { c.run_then([&](Bits x) { return x == c.numbers.sign ? 0 : x; }); }},
    {"nan_dropped", Symptom::wrong_value, [](const CallShape& s) { return s.is(Op::max, float32); },
     [](FaultyCall& c) { c.run_on([&](Bits x) { return c.numbers.is_nan(x) ? 0 : x; }); }},
    {"infinity_made_finite", Symptom::wrong_value,
     [](const CallShape& s) { return s.is(Op::product, float8_e5m2); },
     [](FaultyCall& c) {
       c.run_then([&](Bits x) { return (x & ~c.numbers.sign) == c.numbers.top + 1 ? x - 1 : x; });
     }},
    {"postscale_ignored", Symptom::wrong_value,
     [](const CallShape& s) {
       return s.collective == Collective::reduce_scatter && s.reduction.postscale != 1;
     },
     [](FaultyCall& c) {
       c.call.reduction.postscale = 1;
       c.run();
     }},
    {"order_changes_between_calls", Symptom::not_repeatable,
     [](const CallShape& s) {
       return s.is(Op::sum) && (s.type == float32 || s.type == float64) && s.ranks > 2 && s.count < 100000;
     },
     change_order_each_call},
};

}  // namespace

const std::vector<Fault>& arithmetic_faults() { return arithmetic; }

}  // namespace lockstep::planted
