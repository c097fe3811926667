#include "tests/planted/faulty_call.hpp"

#include <algorithm>

namespace lockstep::planted {

void FaultyCall::run_except(std::size_t first, std::size_t count) const {
  if (call.out == nullptr) return run();
  const std::vector<std::byte> before(call.out + first * size, call.out + (first + count) * size);
  run();
  std::ranges::copy(before, call.out + first * size);
}

void FaultyCall::run_on(const std::function<Bits(Bits)>& change) {
  std::vector<std::byte> changed(call.count * size);
  for (std::size_t i = 0; i < call.count; ++i)
    numbers.store(changed.data(), i, change(numbers.load(call.in, i)));
  call.in = changed.data();
  run();
}

void FaultyCall::run_then(const std::function<Bits(Bits)>& change) const {
  run();
  for (std::size_t i = 0; i < call.count; ++i) set(i, change(get(i)));
}

void FaultyCall::recompute(std::size_t count, const std::function<Bits(const Terms&)>& combine) const {
  Terms terms(static_cast<std::size_t>(ranks));
  std::vector<std::byte> all(count * size * terms.size());
  engine.run({.collective = Collective::all_gather,
              .type = call.type,
              .in = call.in,
              .out = all.data(),
              .count = count});
  run();
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t peer = 0; peer < terms.size(); ++peer)
      terms[peer] = numbers.load(all.data(), peer * count + i);
    set(i, combine(terms));
  }
}

Bits FaultyCall::rounded_sum(const Terms& terms) const {
  Real sum = -0.0L;
  for (const Bits term : terms) sum = numbers.round(sum + numbers.decode(term));
  return numbers.encode(sum);
}

std::vector<std::int64_t> FaultyCall::exchange(std::int64_t value) const {
  std::vector<std::int64_t> all(static_cast<std::size_t>(ranks));
  engine.run({.collective = Collective::all_gather,
              .type = DataType::int64,
              .in = reinterpret_cast<const std::byte*>(&value),
              .out = reinterpret_cast<std::byte*>(all.data()),
              .count = 1});
  return all;
}

}  // namespace lockstep::planted
