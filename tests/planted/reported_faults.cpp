#include <algorithm>
#include <csignal>
#include <numeric>

#include "lib/hash.hpp"
#include "tests/planted/faults.hpp"

namespace lockstep::planted {
namespace {

Bits total(const Terms& terms) { return std::accumulate(terms.begin(), terms.end(), Bits{0}); }

void sum_from_own_rank(FaultyCall& c) {
  c.recompute(c.call.count, [&](Terms terms) {
    std::rotate(terms.begin(), terms.begin() + c.rank, terms.end());
    return c.rounded_sum(terms);
  });
}

void average_rounding_down(FaultyCall& c) {
  c.recompute(c.call.count, [&](const Terms& terms) {
    conformance::Wide sum = 0;
    for (const Bits term : terms) sum += c.numbers.integer(term);
    return static_cast<Bits>(sum / c.ranks - (sum % c.ranks < 0 ? 1 : 0));
  });
}

const std::vector<Fault> reported{
    // open-mpi/ompi 8045
    {"bytes_saturate_in_whole_vectors", Symptom::saturated,
     [](const CallShape& s) { return s.is(Op::sum, uint8); },
     [](FaultyCall& c) {
       c.recompute(c.call.count / 16 * 16, [](const Terms& t) { return std::min<Bits>(total(t), 255); });
     }},
    // open-mpi/ompi 9385
    {"two_elements_in_place_at_four_ranks", Symptom::unwritten,
     [](const CallShape& s) { return s.collective == all_reduce && s.ranks == 4 && s.count == 2; },
     [](FaultyCall& c) { c.run_except(0, c.call.in == c.call.out ? 2 : 0); }},
    // open-mpi/ompi 10094
    {"nothing_past_two_gibibytes", Symptom::unwritten,
     [](const CallShape& s) { return s.bytes() > (1ULL << 31); },
     [](FaultyCall& c) {
       c.call.count = (1ULL << 31) / c.size;
       c.run();
     }},
    // open-mpi/ompi 7954
    {"misaligned_head_skipped", Symptom::unwritten,
     [](const CallShape& s) { return s.is(Op::sum) && s.count > 16; },
     [](FaultyCall& c) {
       c.run_except(0, reinterpret_cast<std::uintptr_t>(c.call.out) % 64 == c.size ? 1 : 0);
     }},
    // open-mpi/ompi 12258
    {"each_rank_adds_in_its_own_order", Symptom::ranks_disagree,
     [](const CallShape& s) { return s.is(Op::sum, float32) && s.ranks == 4; }, sum_from_own_rank},
    // NVIDIA/nccl 1950
    {"lone_rank_average_leaves_a_tail", Symptom::unwritten,
     [](const CallShape& s) {
       return s.is(Op::average) && is_float(s.type) && s.ranks == 1 && s.count > 4096;
     },
     [](FaultyCall& c) { c.run_except(c.call.count / 16 * 16, c.call.count % 16); }},
    // NVIDIA/nccl 2001
    {"rare_corruption_near_one_size", Symptom::wrong_value,
     [](const CallShape& s) {
       return s.collective == all_reduce && s.bytes() > 1000 << 10 && s.bytes() < 1050 << 10;
     },
     [](FaultyCall& c) {
       c.run();
       if (c.rank == 1 && mix(c.number) % 6 == 0) std::fill_n(c.call.out + (512 << 10), 64, std::byte{0x33});
     }},
    // intel/torch-xpu-ops 3020
    {"short_average_divided_twice", Symptom::misdivided,
     [](const CallShape& s) { return s.is(Op::average, float32) && s.count <= 33 && s.count % 32 != 0; },
     [](FaultyCall& c) {
       c.run_then([&](Bits x) { return c.numbers.encode(c.numbers.decode(x) / c.ranks); });
     }},
    // horovod 2054
    {"integer_average_rounds_down", Symptom::misdivided,
     [](const CallShape& s) { return s.is(Op::average, int32); }, average_rounding_down},
    // horovod 2375
    {"one_half_float_not_divided", Symptom::misdivided,
     [](const CallShape& s) { return s.is(Op::average, float16) && s.count == 1; },
     [](FaultyCall& c) {
       c.call.reduction.op = Op::sum;
       c.run();
     }},
    // pytorch 57410
    {"half_float_average_overflows", Symptom::wrong_value,
     [](const CallShape& s) { return s.is(Op::average, float16); },
     [](FaultyCall& c) {
       c.run_then([&](Bits x) {
         const Bits sum = c.numbers.encode(c.numbers.decode(x) * c.ranks);
         return (sum & ~c.numbers.sign) > c.numbers.top ? sum : x;
       });
     }},
    // pytorch 85234
    {"all_gather_of_nothing_crashes", Symptom::crash,
     [](const CallShape& s) { return s.collective == all_gather && s.count == 0; },
     [](FaultyCall& c) { c.rank == c.ranks - 1 ? void(std::raise(SIGKILL)) : c.run(); }},
    // NVIDIA/nccl 1417
    {"different_counts_pass", Symptom::mismatch_missed,
     [](const CallShape& s) { return s.collective == all_reduce; },
     [](FaultyCall& c) {
       c.call.count =
           static_cast<std::size_t>(std::ranges::min(c.exchange(static_cast<std::int64_t>(c.call.count))));
       c.run();
     }},
    // pytorch 150248
    {"different_types_pass", Symptom::mismatch_missed,
     [](const CallShape& s) { return s.collective == all_reduce; },
     [](FaultyCall& c) {
       c.call.type = static_cast<DataType>(c.exchange(static_cast<std::int64_t>(c.call.type)).front());
       c.run();
     }},
    // pytorch/gloo 484. Which calls' data meet depends on timing, so no closer name always fits.
    {"calls_in_flight_share_a_buffer", Symptom::wrong_value,
     [](const CallShape& s) { return s.is(Op::sum) && s.count > 8; }, [](FaultyCall& c) { c.run(); },
     Fault::Quirk::one_staging_buffer},
    // NVIDIA/nccl-tests 294
    {"each_rank_is_a_world_of_one", Symptom::no_start, [](const CallShape&) { return true; },
     [](FaultyCall& c) { c.run(); }, Fault::Quirk::world_of_one},
};

}  // namespace

const std::vector<Fault>& reported_faults() { return reported; }

}  // namespace lockstep::planted
