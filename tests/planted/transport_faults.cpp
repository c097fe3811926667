#include <unistd.h>

#include <algorithm>

#include "lib/deadline.hpp"
#include "lib/fail.hpp"
#include "tests/planted/faults.hpp"

namespace lockstep::planted {
namespace {

void reuse_last_output(FaultyCall& c) {
  c.run();
  std::vector<std::byte> output(c.call.out, c.call.out + c.call.count * c.size);
  if (c.memory.size() == output.size()) std::ranges::copy(c.memory, c.call.out);
  c.memory = std::move(output);
}

void go_on_without_late_ranks(FaultyCall& c) {
  const std::vector<std::int64_t> arrivals = c.exchange(Clock::now().time_since_epoch().count());
  const Clock::duration lateness(arrivals[static_cast<std::size_t>(c.rank)] - std::ranges::min(arrivals));
  c.run_on([&](Bits x) { return lateness > std::chrono::microseconds(700) ? 0 : x; });
}

void skip_element_after_empty_block(FaultyCall& c) {
  const auto& counts = c.call.out_counts;
  c.run_except(0, counts[0] == 0 && counts[1] > 0 ? 1 : 0);
}

bool is_large_prime(std::size_t number) {
  for (std::size_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number > 10000;
}

const std::vector<Fault> transport{
    {"last_output_reused", Symptom::stale,
     [](const CallShape& s) { return s.collective == broadcast && s.count > 1000; }, reuse_last_output},
    {"last_block_shifted", Symptom::shifted,
     [](const CallShape& s) { return s.collective == all_gather && s.bytes() > 64 << 10; },
     [](FaultyCall& c) {
       c.run();
       std::byte* const end = c.call.out + c.call.count * c.size * static_cast<std::size_t>(c.ranks);
       std::rotate(end - c.call.count * c.size, end - c.size, end);
     }},
    {"blocks_swapped", Symptom::shifted,
     [](const CallShape& s) { return s.collective == all_to_all && s.ranks == 5 && s.count > 8; },
     [](FaultyCall& c) {
       c.run();
       const std::size_t block = c.call.count * c.size;
       if (c.rank == 0) std::swap_ranges(c.call.out + block, c.call.out + 2 * block, c.call.out + 4 * block);
     }},
    {"tiles_swapped", Symptom::shifted,
     [](const CallShape& s) { return s.collective == send_receive && s.bytes() > 2 << 20; },
     [](FaultyCall& c) {
       c.run();
       if (c.call.from >= 0) std::swap_ranges(c.call.out, c.call.out + (1 << 20), c.call.out + (1 << 20));
     }},
    {"tail_vector_written_whole", Symptom::guard_overwritten,
     [](const CallShape& s) { return s.collective == scatter && s.bytes() % 16 == 15; },
     [](FaultyCall& c) {
       c.run();
       c.call.out[c.call.count * c.size] = {};
     }},
    {"header_written_before_output", Symptom::guard_overwritten,
     [](const CallShape& s) { return s.collective == reduce && s.bytes() > 4 << 20; },
     [](FaultyCall& c) {
       c.run();
       if (c.rank == c.call.root) c.call.out[-8] = {};
     }},
    {"input_used_as_scratch", Symptom::input_changed,
     [](const CallShape& s) { return s.collective == reduce && s.ranks > 3 && s.count > 0; },
     [](FaultyCall& c) {
       c.run();
       if (c.rank != c.call.root) *const_cast<std::byte*>(c.call.in) ^= std::byte{4};
     }},
    {"last_root_gets_nothing", Symptom::unwritten,
     [](const CallShape& s) { return s.collective == gather && s.ranks == 8; },
     [](FaultyCall& c) { c.run_except(0, c.call.root == 7 ? c.call.count : 0); }},
    {"block_after_an_empty_one_cut", Symptom::unwritten,
     [](const CallShape& s) { return s.collective == all_to_all_v && s.ranks > 1; },
     skip_element_after_empty_block},
    {"narrow_window_of_sizes", Symptom::unwritten,
     [](const CallShape& s) { return s.collective == all_reduce && s.bytes() > 37000 && s.bytes() < 37700; },
     [](FaultyCall& c) { c.run_except(c.call.count - 1, 1); }},
    {"prime_counts_lose_the_remainder", Symptom::unwritten,
     [](const CallShape& s) { return s.collective == reduce_scatter && is_large_prime(s.count); },
     [](FaultyCall& c) { c.run_except(c.call.count - 1, 1); }},
    {"one_bit_in_two_thousand_calls", Symptom::bit_flipped,
     [](const CallShape& s) { return s.collective == all_reduce && !is_float(s.type) && s.count > 0; },
     [](FaultyCall& c) {
       c.run();
       if (c.rank == 0 && c.number % 2000 == 0) c.set(c.call.count / 2, c.get(c.call.count / 2) ^ 16);
     }},
    {"late_rank_left_out", Symptom::share_missing,
     [](const CallShape& s) { return s.is(Op::sum) && !is_float(s.type) && s.count > 8; },
     go_on_without_late_ranks},
    {"barrier_does_not_wait", Symptom::left_barrier_early,
     [](const CallShape& s) { return s.collective == barrier; }, [](FaultyCall&) {}},
    {"one_size_hangs", Symptom::hang,
     [](const CallShape& s) { return s.collective == all_reduce && s.bytes() == 64 << 10 && s.ranks == 3; },
     [](FaultyCall& c) { c.rank == 1 ? void(pause()) : c.run(); }},
    {"valid_call_refused", Symptom::error,
     [](const CallShape& s) { return s.collective == scatter && s.type == DataType::bfloat16; },
     [](FaultyCall&) { fail(ErrorCode::aborted, "the library says no"); }},
    {"quiet_exit", Symptom::crash, [](const CallShape& s) { return s.collective == gather && s.count == 3; },
     [](FaultyCall&) { _exit(0); }},
};

}  // namespace

const std::vector<Fault>& transport_faults() { return transport; }

}  // namespace lockstep::planted
