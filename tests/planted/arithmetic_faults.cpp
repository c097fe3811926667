#include <algorithm>
#include <cmath>

#include "tests/planted/faults.hpp"

namespace lockstep::planted {
namespace {

/// Adds in the order of the terms, and rounds after each.
Bits rounded_sum(const FaultyCall& s, const Terms& terms) {
  Real sum = -0.0L;
  for (const Bits term : terms) sum = s.numbers.round(sum + s.numbers.decode(term));
  return s.numbers.encode(sum);
}

void run_as(FaultyCall& s, DataType type, Op op) {
  s.call.count = s.call.count * s.size / size_of(type);
  s.call.type = type;
  s.call.reduction.op = op;
  s.run();
}

void truncate_sum(FaultyCall& s) {
  s.recompute(s.call.count, [&](const Terms& terms) {
    Real sum = -0.0L;
    for (const Bits term : terms) sum += s.numbers.decode(term);
    return conformance::Numbers::of(float32).encode(sum) >> 16;
  });
}

void change_order_each_call(FaultyCall& s) {
  s.recompute(s.call.count, [&](Terms terms) {
    std::rotate(terms.begin(), terms.begin() + static_cast<std::ptrdiff_t>(s.number % terms.size()),
                terms.end());
    return rounded_sum(s, terms);
  });
}

const std::vector<Fault> arithmetic{
    {"fifth_rank_left_out", Symptom::share_missing,
     [](const CallShape& f) { return f.is(Op::sum) && f.ranks >= 5 && f.count > 8; },
     [](FaultyCall& s) { s.run_on([&](Bits x) { return s.rank == 4 ? 0 : x; }); }},
    {"first_rank_doubled_at_odd_rank_counts", Symptom::share_doubled,
     [](const CallShape& f) { return f.is(Op::sum) && !is_float(f.type) && f.ranks == 3 && f.count > 8; },
     [](FaultyCall& s) { s.run_on([&](Bits x) { return s.rank == 0 ? 2 * x : x; }); }},
    {"subnormals_flushed", Symptom::flushed, [](const CallShape& f) { return f.is(Op::sum, float32); },
     [](FaultyCall& s) {
       s.run_on(
           [&](Bits x) { return std::abs(s.numbers.decode(x)) < s.numbers.normal ? x & s.numbers.sign : x; });
     }},
    {"last_mantissa_bit_dropped", Symptom::precision_lost,
     [](const CallShape& f) { return f.is(Op::sum, float64) && f.ranks == 8; },
     [](FaultyCall& s) { s.run_then([](Bits x) { return x & ~Bits{1}; }); }},
    {"bfloat16_truncated", Symptom::precision_lost,
     [](const CallShape& f) { return f.is(Op::sum, bfloat16); }, truncate_sum},
    {"half_floats_rounded_at_each_hop", Symptom::precision_lost,
     [](const CallShape& f) { return f.is(Op::sum, float16) && f.ranks > 2; },
     [](FaultyCall& s) {
       s.recompute(s.call.count, [&](const Terms& terms) { return rounded_sum(s, terms); });
     }},
    {"unsigned_max_is_signed", Symptom::signedness, [](const CallShape& f) { return f.is(Op::max, uint32); },
     [](FaultyCall& s) { run_as(s, int32, Op::max); }},
    {"second_type_name_is_signed", Symptom::signedness,
     [](const CallShape& f) { return f.is(Op::min, uint64); },
     [](FaultyCall& s) { run_as(s, s.call.type_name == 1 ? int64 : uint64, Op::min); },
     Fault::Quirk::second_type_name},
    {"no_carry_between_halves", Symptom::wrong_value, [](const CallShape& f) { return f.is(Op::sum, int64); },
     [](FaultyCall& s) { run_as(s, int32, Op::sum); }},
    {"or_is_xor", Symptom::wrong_op, [](const CallShape& f) { return f.is(Op::bit_or, int16); },
     [](FaultyCall& s) { run_as(s, int16, Op::bit_xor); }},
    {"negative_zero_lost", Symptom::wrong_value, [](const CallShape& f) { return f.is(Op::min, float64); },
     [](FaultyCall& s) { s.run_then([&](Bits x) { return x == s.numbers.sign ? 0 : x; }); }},
    {"nan_dropped", Symptom::wrong_value, [](const CallShape& f) { return f.is(Op::max, float32); },
     [](FaultyCall& s) { s.run_on([&](Bits x) { return s.numbers.is_nan(x) ? 0 : x; }); }},
    {"infinity_made_finite", Symptom::wrong_value,
     [](const CallShape& f) { return f.is(Op::product, float8_e5m2); },
     [](FaultyCall& s) {
       s.run_then([&](Bits x) { return (x & ~s.numbers.sign) == s.numbers.top + 1 ? x - 1 : x; });
     }},
    {"postscale_ignored", Symptom::wrong_value,
     [](const CallShape& f) {
       return f.collective == Collective::reduce_scatter && f.reduction.postscale != 1;
     },
     [](FaultyCall& s) {
       s.call.reduction.postscale = 1;
       s.run();
     }},
    {"order_changes_between_calls", Symptom::not_repeatable,
     [](const CallShape& f) {
       return f.is(Op::sum) && (f.type == float32 || f.type == float64) && f.ranks > 2 && f.count < 100000;
     },
     change_order_each_call},
};

}  // namespace

const std::vector<Fault>& arithmetic_faults() { return arithmetic; }

}  // namespace lockstep::planted
