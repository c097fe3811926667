#include <algorithm>
#include <csignal>
#include <numeric>

#include "lib/hash.hpp"
#include "tests/planted/faults.hpp"

namespace lockstep::planted {
namespace {

Bits total(const Terms& terms) { return std::accumulate(terms.begin(), terms.end(), Bits{0}); }

void sum_from_own_rank(FaultyCall& s) {
  s.recompute(s.call.count, [&](Terms terms) {
    std::rotate(terms.begin(), terms.begin() + s.rank, terms.end());
    Real sum = -0.0L;
    for (const Bits term : terms) sum = s.numbers.round(sum + s.numbers.decode(term));
    return s.numbers.encode(sum);
  });
}

void average_rounding_down(FaultyCall& s) {
  s.recompute(s.call.count, [&](const Terms& terms) {
    conformance::Wide sum = 0;
    for (const Bits term : terms) sum += s.numbers.integer(term);
    return static_cast<Bits>(sum / s.ranks - (sum % s.ranks < 0 ? 1 : 0));
  });
}

const std::vector<Fault> reported{
    // open-mpi/ompi 8045
    {"bytes_saturate_in_whole_vectors", Symptom::saturated,
     [](const CallShape& f) { return f.is(Op::sum, uint8); },
     [](FaultyCall& s) {
       s.recompute(s.call.count / 16 * 16, [](const Terms& t) { return std::min<Bits>(total(t), 255); });
     }},
    // open-mpi/ompi 9385
    {"two_elements_in_place_at_four_ranks", Symptom::unwritten,
     [](const CallShape& f) { return f.collective == all_reduce && f.ranks == 4 && f.count == 2; },
     [](FaultyCall& s) { s.run_except(0, s.call.in == s.call.out ? 2 : 0); }},
    // open-mpi/ompi 10094
    {"nothing_past_two_gibibytes", Symptom::unwritten,
     [](const CallShape& f) { return f.bytes() > (1ULL << 31); },
     [](FaultyCall& s) {
       s.call.count = (1ULL << 31) / s.size;
       s.run();
     }},
    // open-mpi/ompi 7954
    {"misaligned_head_skipped", Symptom::unwritten,
     [](const CallShape& f) { return f.is(Op::sum) && f.count > 16; },
     [](FaultyCall& s) {
       s.run_except(0, reinterpret_cast<std::uintptr_t>(s.call.out) % 64 == s.size ? 1 : 0);
     }},
    // open-mpi/ompi 12258
    {"each_rank_adds_in_its_own_order", Symptom::ranks_disagree,
     [](const CallShape& f) { return f.is(Op::sum, float32) && f.ranks == 4; }, sum_from_own_rank},
    // NVIDIA/nccl 1950
    {"lone_rank_average_leaves_a_tail", Symptom::unwritten,
     [](const CallShape& f) {
       return f.is(Op::average) && is_float(f.type) && f.ranks == 1 && f.count > 4096;
     },
     [](FaultyCall& s) { s.run_except(s.call.count / 16 * 16, s.call.count % 16); }},
    // NVIDIA/nccl 2001
    {"rare_corruption_near_one_size", Symptom::wrong_value,
     [](const CallShape& f) {
       return f.collective == all_reduce && f.bytes() > 1000 << 10 && f.bytes() < 1050 << 10;
     },
     [](FaultyCall& s) {
       s.run();
       if (s.rank == 1 && mix(s.number) % 6 == 0) std::fill_n(s.call.out + (512 << 10), 64, std::byte{0x33});
     }},
    // intel/torch-xpu-ops 3020
    {"short_average_divided_twice", Symptom::misdivided,
     [](const CallShape& f) { return f.is(Op::average, float32) && f.count <= 33 && f.count % 32 != 0; },
     [](FaultyCall& s) {
       s.run_then([&](Bits x) { return s.numbers.encode(s.numbers.decode(x) / s.ranks); });
     }},
    // horovod 2054
    {"integer_average_rounds_down", Symptom::misdivided,
     [](const CallShape& f) { return f.is(Op::average, int32); }, average_rounding_down},
    // horovod 2375
    {"one_half_float_not_divided", Symptom::misdivided,
     [](const CallShape& f) { return f.is(Op::average, float16) && f.count == 1; },
     [](FaultyCall& s) {
       s.call.reduction.op = Op::sum;
       s.run();
     }},
    // pytorch 57410
    {"half_float_average_overflows", Symptom::wrong_value,
     [](const CallShape& f) { return f.is(Op::average, float16); },
     [](FaultyCall& s) {
       s.run_then([&](Bits x) {
         const Bits sum = s.numbers.encode(s.numbers.decode(x) * s.ranks);
         return (sum & ~s.numbers.sign) > s.numbers.top ? sum : x;
       });
     }},
    // pytorch 85234
    {"all_gather_of_nothing_crashes", Symptom::crash,
     [](const CallShape& f) { return f.collective == all_gather && f.count == 0; },
     [](FaultyCall& s) { s.rank == s.ranks - 1 ? void(std::raise(SIGKILL)) : s.run(); }},
    // NVIDIA/nccl 1417
    {"different_counts_pass", Symptom::mismatch_missed,
     [](const CallShape& f) { return f.collective == all_reduce; },
     [](FaultyCall& s) {
       s.call.count =
           static_cast<std::size_t>(std::ranges::min(s.exchange(static_cast<std::int64_t>(s.call.count))));
       s.run();
     }},
    // pytorch 150248
    {"different_types_pass", Symptom::mismatch_missed,
     [](const CallShape& f) { return f.collective == all_reduce; },
     [](FaultyCall& s) {
       s.call.type = static_cast<DataType>(s.exchange(static_cast<std::int64_t>(s.call.type)).front());
       s.run();
     }},
    // pytorch/gloo 484. Which calls' data meet depends on timing, so no closer name always fits.
    {"calls_in_flight_share_a_buffer", Symptom::wrong_value,
     [](const CallShape& f) { return f.is(Op::sum) && f.count > 8; }, [](FaultyCall& s) { s.run(); },
     Fault::Quirk::one_staging_buffer},
    // NVIDIA/nccl-tests 294
    {"each_rank_is_a_world_of_one", Symptom::no_start, [](const CallShape&) { return true; },
     [](FaultyCall& s) { s.run(); }, Fault::Quirk::world_of_one},
};

}  // namespace

const std::vector<Fault>& reported_faults() { return reported; }

}  // namespace lockstep::planted
