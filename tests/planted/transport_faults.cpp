#include <unistd.h>

#include <algorithm>

#include "lib/deadline.hpp"
#include "lib/fail.hpp"
#include "tests/planted/faults.hpp"

namespace lockstep::planted {
namespace {

void reuse_last_output(FaultyCall& s) {
  s.run();
  std::vector<std::byte> output(s.call.out, s.call.out + s.call.count * s.size);
  if (s.memory.size() == output.size()) std::ranges::copy(s.memory, s.call.out);
  s.memory = std::move(output);
}

void go_on_without_late_ranks(FaultyCall& s) {
  const std::vector<std::int64_t> arrivals = s.exchange(Clock::now().time_since_epoch().count());
  const Clock::duration lateness(arrivals[static_cast<std::size_t>(s.rank)] - std::ranges::min(arrivals));
  s.run_on([&](Bits x) { return lateness > std::chrono::microseconds(700) ? 0 : x; });
}

void skip_element_after_empty_block(FaultyCall& s) {
  const auto& counts = s.call.out_counts;
  s.run_except(0, counts[0] == 0 && counts[1] > 0 ? 1 : 0);
}

bool is_large_prime(std::size_t number) {
  for (std::size_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return number > 10000;
}

const std::vector<Fault> transport{
    {"last_output_reused", Symptom::stale,
     [](const CallShape& f) { return f.collective == broadcast && f.count > 1000; }, reuse_last_output},
    {"last_block_shifted", Symptom::shifted,
     [](const CallShape& f) { return f.collective == all_gather && f.bytes() > 64 << 10; },
     [](FaultyCall& s) {
       s.run();
       std::byte* const end = s.call.out + s.call.count * s.size * static_cast<std::size_t>(s.ranks);
       std::rotate(end - s.call.count * s.size, end - s.size, end);
     }},
    {"blocks_swapped", Symptom::shifted,
     [](const CallShape& f) { return f.collective == all_to_all && f.ranks == 5 && f.count > 8; },
     [](FaultyCall& s) {
       s.run();
       const std::size_t block = s.call.count * s.size;
       if (s.rank == 0) std::swap_ranges(s.call.out + block, s.call.out + 2 * block, s.call.out + 4 * block);
     }},
    {"tiles_swapped", Symptom::shifted,
     [](const CallShape& f) { return f.collective == send_receive && f.bytes() > 2 << 20; },
     [](FaultyCall& s) {
       s.run();
       if (s.call.from >= 0) std::swap_ranges(s.call.out, s.call.out + (1 << 20), s.call.out + (1 << 20));
     }},
    {"tail_vector_written_whole", Symptom::guard_overwritten,
     [](const CallShape& f) { return f.collective == scatter && f.bytes() % 16 == 15; },
     [](FaultyCall& s) {
       s.run();
       s.call.out[s.call.count * s.size] = {};
     }},
    {"header_written_before_output", Symptom::guard_overwritten,
     [](const CallShape& f) { return f.collective == reduce && f.bytes() > 4 << 20; },
     [](FaultyCall& s) {
       s.run();
       if (s.rank == s.call.root) s.call.out[-8] = {};
     }},
    {"input_used_as_scratch", Symptom::input_changed,
     [](const CallShape& f) { return f.collective == reduce && f.ranks > 3 && f.count > 0; },
     [](FaultyCall& s) {
       s.run();
       if (s.rank != s.call.root) *const_cast<std::byte*>(s.call.in) ^= std::byte{4};
     }},
    {"last_root_gets_nothing", Symptom::unwritten,
     [](const CallShape& f) { return f.collective == gather && f.ranks == 8; },
     [](FaultyCall& s) { s.run_except(0, s.call.root == 7 ? s.call.count : 0); }},
    {"block_after_an_empty_one_cut", Symptom::unwritten,
     [](const CallShape& f) { return f.collective == all_to_all_v && f.ranks > 1; },
     skip_element_after_empty_block},
    {"narrow_window_of_sizes", Symptom::unwritten,
     [](const CallShape& f) { return f.collective == all_reduce && f.bytes() > 37000 && f.bytes() < 37700; },
     [](FaultyCall& s) { s.run_except(s.call.count - 1, 1); }},
    {"prime_counts_lose_the_remainder", Symptom::unwritten,
     [](const CallShape& f) { return f.collective == reduce_scatter && is_large_prime(f.count); },
     [](FaultyCall& s) { s.run_except(s.call.count - 1, 1); }},
    {"one_bit_in_two_thousand_calls", Symptom::bit_flipped,
     [](const CallShape& f) { return f.collective == all_reduce && !is_float(f.type) && f.count > 0; },
     [](FaultyCall& s) {
       s.run();
       if (s.rank == 0 && s.number % 2000 == 0) s.set(s.call.count / 2, s.get(s.call.count / 2) ^ 16);
     }},
    {"late_rank_left_out", Symptom::share_missing,
     [](const CallShape& f) { return f.is(Op::sum) && !is_float(f.type) && f.count > 8; },
     go_on_without_late_ranks},
    {"barrier_does_not_wait", Symptom::left_barrier_early,
     [](const CallShape& f) { return f.collective == barrier; }, [](FaultyCall&) {}},
    {"one_size_hangs", Symptom::hang,
     [](const CallShape& f) { return f.collective == all_reduce && f.bytes() == 64 << 10 && f.ranks == 3; },
     [](FaultyCall& s) { s.rank == 1 ? void(pause()) : s.run(); }},
    {"valid_call_refused", Symptom::error,
     [](const CallShape& f) { return f.collective == scatter && f.type == DataType::bfloat16; },
     [](FaultyCall&) { fail(ErrorCode::aborted, "the library says no"); }},
    {"quiet_exit", Symptom::crash, [](const CallShape& f) { return f.collective == gather && f.count == 3; },
     [](FaultyCall&) { _exit(0); }},
};

}  // namespace

const std::vector<Fault>& transport_faults() { return transport; }

}  // namespace lockstep::planted
