#include "models/training/trainer/replicas.hpp"

#include <algorithm>

#include "collectives/training/counted_sums.hpp"
#include "lib/fail.hpp"
#include "lib/hash.hpp"

namespace lockstep {
namespace {

struct Disagreement {
  std::size_t item;
  int rank;
  /// One of the majority, which in a tie is the side of the lowest rank.
  int majority_rank;
};

/// Collective. The first item on which some rank differs.
std::optional<Disagreement> first_disagreement(Communicator& comm, const std::vector<std::uint64_t>& own) {
  const auto ranks = static_cast<std::size_t>(comm.size());
  // Not uint64, which some vendors lack.
  std::vector<std::int64_t> table(own.size() * ranks);
  for (std::size_t item = 0; item < own.size(); ++item) {
    table[item * ranks + comm.rank()] = static_cast<std::int64_t>(own[item]);
  }
  CountedSums(comm).all_reduce(table);
  for (std::size_t item = 0; item < own.size(); ++item) {
    const auto row = std::span(table).subspan(item * ranks, ranks);
    const auto votes = [&](std::int64_t value) { return std::ranges::count(row, value); };
    if (votes(row[0]) == comm.size()) continue;
    const auto majority_rank = std::ranges::max_element(row, {}, votes);
    const auto odd = std::ranges::find_if(row, [&](std::int64_t value) { return value != *majority_rank; });
    return Disagreement{item, static_cast<int>(odd - row.begin()),
                        static_cast<int>(majority_rank - row.begin())};
  }
  return std::nullopt;
}

}  // namespace

void copy_from_rank_zero(Communicator& comm, std::span<float> values) {
  if (values.empty()) return;
  if (comm.rank() != 0) std::ranges::fill(values, 0.0F);
  CountedSums(comm).all_reduce(Buffer(values.data(), values.size(), DataType::int32));
}

void DivergenceDetector::compare(Communicator& comm) {
  if (notes_.empty()) return;
  std::vector<std::uint64_t> summaries;
  summaries.reserve(notes_.size());
  for (const Note& note : notes_) {
    summaries.push_back(digest(note.parts.data(), std::span(note.parts).size_bytes()));
  }
  if (const auto step = first_disagreement(comm, summaries)) {
    const Note& note = notes_[step->item];
    const auto part = first_disagreement(comm, note.parts);
    if (!part) fail(ErrorCode::mismatch, "all_reduce changed the replicas' digests of step {}", note.step);
    blame(part->rank, ErrorCode::mismatch, "replicas diverged at step {}: rank {} differs from rank {} in {}",
          note.step, part->rank, part->majority_rank, part_names_[part->item]);
  }
  notes_.clear();
}

}  // namespace lockstep
