#include "lib/history/line_reader.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "lib/fail.hpp"
#include "lib/os/descriptor.hpp"
#include "lib/text.hpp"

namespace lockstep::history {

std::optional<std::string_view> LineReader::next() {
  std::size_t end = buffer_.find('\n', used_);
  while (end == std::string::npos) {
    const std::size_t searched = buffer_.size() - used_;
    if (searched > longest_line_)
      refuse("{}:{}: a line of more than {}", path_, number_ + 1, format_size(longest_line_));
    if (read_more()) {
      end = buffer_.find('\n', searched);
    } else if (searched == 0) {
      return std::nullopt;
    } else {
      end = buffer_.size();
    }
  }
  const std::string_view line = std::string_view(buffer_).substr(used_, end - used_);
  used_ = std::min(end + 1, buffer_.size());
  ++number_;
  return line;
}

bool LineReader::read_more() {
  constexpr std::size_t block = std::size_t{32} << 10U;
  buffer_.erase(0, std::exchange(used_, 0));
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + block);
  const Descriptor file(open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const ssize_t got = file ? pread(file.get(), buffer_.data() + kept, block, offset_) : -1;
  if (got < 0) refuse("cannot read '{}': {}", path_, errno_text(errno));
  buffer_.resize(kept + got);
  offset_ += got;
  return got > 0;
}

}  // namespace lockstep::history
