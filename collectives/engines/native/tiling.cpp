#include "collectives/engines/native/tiling.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep {
namespace {

/// Chunks of a multiple of this many elements do not share cache lines, for most types.
constexpr std::size_t grain = 16;

/// Returns the longest.
std::size_t find_starts(std::span<const std::size_t> counts, std::vector<std::size_t>& starts) {
  if (counts.empty()) return 0;
  starts.resize(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), std::size_t{0});
  return *std::max_element(counts.begin(), counts.end());
}

}  // namespace

void Tiling::begin(const Call& call, const Plan& plan, std::size_t scratch_element_size,
                   std::size_t capacity) {
  call_ = &call;
  has_blocks_ = has_blocks(call.collective);
  chunks_ = static_cast<std::size_t>(plan.chunks);
  type_size_ = size_of(call.type);
  scratch_element_size_ = scratch_element_size;
  longest_chunk_ = capacity / (static_cast<std::size_t>(plan.widest) * scratch_element_size);
  if (longest_chunk_ > grain) longest_chunk_ -= longest_chunk_ % grain;
  scratch_.reserve(chunks_ * longest_chunk_ * scratch_element_size);
  start_ = 0;
  end_ = std::max(
      {call.count, find_starts(call.in_counts, in_starts_), find_starts(call.out_counts, out_starts_)});
  cut_tile();
}

void Tiling::cut_tile() {
  chunk_length_ = has_blocks_ ? longest_chunk_
                              : std::min(longest_chunk_, round_up(ceil_div(end_ - start_, chunks_), grain));
}

bool Tiling::advance() {
  start_ += has_blocks_ ? chunk_length_ : chunk_length_ * chunks_;
  if (start_ >= end_) return false;
  cut_tile();
  return true;
}

std::span<const std::size_t> Tiling::counts_of(Place place) const {
  return place == Place::input && !call_->in_counts.empty() ? call_->in_counts : call_->out_counts;
}

std::size_t Tiling::pair_count(Place place, int index) const {
  return call_->in_counts.empty() ? 0 : counts_of(place)[static_cast<std::size_t>(index)];
}

std::size_t Tiling::block_start(Place place, std::size_t block) const {
  const CollectiveTraits& traits = traits_of(call_->collective);
  if (!(place == Place::input ? traits.in_per_rank : traits.out_per_rank)) return 0;
  if (call_->out_counts.empty()) return block * call_->count;
  return place == Place::input ? in_starts_[block] : out_starts_[block];
}

Tiling::Chunk Tiling::chunk(Place place, int index) const {
  auto number = static_cast<std::size_t>(index);
  if (number >= chunks_) number -= chunks_;
  const std::size_t first = has_blocks_ ? start_ : start_ + number * chunk_length_;
  const std::size_t limit = call_->out_counts.empty() ? end_ : counts_of(place)[number];
  if (first >= limit) return {nullptr, 0};
  const std::size_t count = std::min(chunk_length_, limit - first);
  if (place == Place::scratch)
    return {scratch_.data() + number * chunk_length_ * scratch_element_size_, count};
  // Plans never write the input.
  std::byte* base = place == Place::input ? const_cast<std::byte*>(call_->in) : call_->out;
  return {base + (first + (has_blocks_ ? block_start(place, number) : 0)) * type_size_, count};
}

}  // namespace lockstep
