// What one thread does to write a pattern, or to compare with one.
#pragma once

#include "lib/device/grid/walk.hpp"

namespace lockstep::device {

/// The pattern's elements from `position` on, in one aligned load that adjoins the neighbouring threads'.
template <class Word, unsigned lanes>
LOCKSTEP_HOST_DEVICE Vector<Word, lanes> pattern_at(const void* table, std::uint64_t position) {
  // Dividing the entry by `lanes`, modulo the period, gives the vector that begins with it.
  constexpr unsigned half = (pattern_period + 1) / 2;
  unsigned inverse = 1;
  for (unsigned factor = 1; factor < lanes; factor *= 2) inverse = inverse * half % pattern_period;
  const auto entry = static_cast<unsigned>(position % pattern_period);
  const unsigned first = entry * inverse % pattern_period * lanes;
  return load_aligned<Word, lanes>(table, first);
}

template <class Word>
struct Fill {
  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    Fill body{work.start};
    walk<Word, Word>(work, thread, body);
  }

  template <unsigned lanes>
  LOCKSTEP_HOST_DEVICE void at(const Piece& piece, std::uint64_t index) const {
    store_aligned(piece.out, index, pattern_at<Word, lanes>(piece.in, start + index));
  }

  std::uint64_t start;
};

/// Each place keeps the lowest position that reaches it and hands on the other, in any order of threads.
LOCKSTEP_HOST_DEVICE void keep_if_early(Mismatches& found, std::uint64_t position) {
  if (position > static_cast<volatile std::uint64_t&>(found.first[Mismatches::kept - 1])) return;
  for (std::uint64_t& place : found.first) {
    const std::uint64_t before = atomic_min(&place, position);
    position = before > position ? before : position;
  }
}

template <class Word>
struct Verify {
  LOCKSTEP_HOST_DEVICE static void run(const Work& work, Thread thread) {
    Verify body{work.start, work.label, static_cast<Mismatches*>(work.result)};
    walk<Word, Word>(work, thread, body);
    if (body.wrong != 0) atomic_add(&body.found->count, body.wrong);
  }

  template <unsigned lanes>
  LOCKSTEP_HOST_DEVICE void at(const Piece& piece, std::uint64_t index) {
    if constexpr (lanes == 1) {
      if (load_aligned<Word, 1>(piece.out, index).lane[0] ==
          pattern_at<Word, 1>(piece.in, start + index).lane[0])
        return;
      ++wrong;
      keep_if_early(*found, label + index);
    } else {
      using Halves = Vector<std::uint64_t, 2>;
      const auto actual = same_bits<Halves>(load_aligned<Word, lanes>(piece.out, index));
      const auto expected = same_bits<Halves>(pattern_at<Word, lanes>(piece.in, start + index));
      if (actual.lane[0] == expected.lane[0] && actual.lane[1] == expected.lane[1]) return;
      LOCKSTEP_KEEP_ROLLED
      for (unsigned i = 0; i < lanes; ++i) at<1>(piece, index + i);
    }
  }

  std::uint64_t start;
  std::uint64_t label;
  Mismatches* found;
  std::uint64_t wrong = 0;
};

}  // namespace lockstep::device
