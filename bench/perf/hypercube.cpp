#include "bench/perf/hypercube.hpp"

#include <cstring>

namespace lockstep::bench {

void gather_by_hypercube(Operations<void>& calls, const CallArguments& arguments, int rank, int ranks,
                         const CommStream* stream) {
  const Buffer& in = arguments.in;
  const auto blocks = [&](int first, int count) {
    return Buffer(static_cast<std::byte*>(arguments.out.data()) + first * in.bytes(), count * in.count(),
                  in.type(), in.memory());
  };
  if (void* own = blocks(rank, 1).data(); own != in.data()) {
    if (stream == nullptr) {
      std::memcpy(own, in.data(), in.bytes());
    } else {
      stream->stream().copy(own, in.data(), in.bytes());
      // An MPI's calls do not follow the stream.
      if (!stream->has_streams()) stream->wait();
    }
  }
  for (int held = 1; held < ranks; held *= 2) {
    const int first = rank - rank % held;
    calls.send_receive(blocks(first, held), rank ^ held, blocks(first ^ held, held), rank ^ held);
  }
}

}  // namespace lockstep::bench
