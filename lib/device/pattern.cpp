#include "lib/device/pattern.hpp"

#include <algorithm>
#include <array>

#include "lib/device/kernels.hpp"
#include "lib/fail.hpp"

namespace lockstep::device {

Pattern::Pattern(const Stream& stream, ConstBuffer period)
    : type_(period.type()), table_(stream.gpu(), std::size_t{pattern_period} * vector_bytes) {
  if (period.count() != pattern_period)
    refuse("a pattern has {} elements, not {}", pattern_period, period.count());
  std::vector<std::byte> table(table_.size());
  for (std::size_t at = 0; at < table.size(); at += period.bytes()) {
    std::copy_n(static_cast<const std::byte*>(period.data()), period.bytes(), &table[at]);
  }
  stream.transfer(table_.data(), table.data(), table.size());
}

void Pattern::write(const Stream& stream, void* data, std::size_t count, std::size_t start) const {
  launch_over(stream, {.kernel = Kernel::fill, .out_type = type_, .in_type = type_, .start = start},
              std::array{Move{data, table_.data(), count}});
}

Verifier::Verifier(const Stream& stream) : stream_(stream), found_(stream.gpu(), sizeof(Mismatches)) {
  clear();
}

void Verifier::clear() {
  const Mismatches none;
  stream_.transfer(found_.data(), &none, sizeof none);
}

void Verifier::compare(const Pattern& pattern, const void* data, std::size_t count, std::size_t start) {
  comparisons_.push_back({static_cast<const std::byte*>(data), size_of(pattern.type_), elements_});
  launch_over(stream_,
              {.kernel = Kernel::verify,
               .out_type = pattern.type_,
               .in_type = pattern.type_,
               .start = start,
               .label = elements_,
               .result = found_.data()},
              std::array{Move{const_cast<void*>(data), pattern.table_.data(), count}});
  elements_ += count;
}

Summary Verifier::collect() {
  Mismatches found;
  stream_.transfer(&found, found_.data(), sizeof found);
  Summary summary{found.count};
  for (const std::uint64_t position : found.first) {
    if (position == Mismatches::none) break;
    const auto holder = std::ranges::upper_bound(comparisons_, position, {}, &Comparison::label) - 1;
    WrongElement wrong{static_cast<std::size_t>(holder - comparisons_.begin()), position - holder->label, 0};
    stream_.transfer(&wrong.bits, holder->data + wrong.index * holder->element_size, holder->element_size);
    summary.first.push_back(wrong);
  }
  if (found.count != 0) clear();
  comparisons_.clear();
  elements_ = 0;
  return summary;
}

}  // namespace lockstep::device
