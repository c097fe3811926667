// Assigning a gloo::float16 does nothing if the new value equals the old one's bits, read as an integer.
// The bits of 1.0 are 15360, so the larger of 1 and 15360 is 1. With any argument it uses 15368, and passes.
#include <gloo/allreduce.h>
#include <gloo/math.h>
#include <gloo/types.h>

#include <atomic>
#include <cstdio>

#include "gloo_ranks.hpp"

int main(int argc, char** /*argv*/) {
  const double large = argc > 1 ? 15368 : 15360;
  std::atomic<bool> wrong = false;
  on_ranks(2, [&](const Context& context) {
    // Both orders, so that it does not matter which rank reduces an element.
    std::vector<gloo::float16> data;
    for (int i = 0; i < 16; ++i) data.emplace_back(i % 2 == context->rank ? 1.0 : large);
    gloo::AllreduceOptions options(context);
    options.setOutput(data.data(), data.size());
    options.setReduceFunction([](void* out, const void* a, const void* b, std::size_t count) {
      gloo::max<gloo::float16>(out, a, b, count);
    });
    gloo::allreduce(options);
    for (const gloo::float16& value : data) {
      if (gloo::cpu_half2float(value) != large && !wrong.exchange(true)) {
        std::printf("BUG: the larger of 1 and %g is %g\n", large, gloo::cpu_half2float(value));
      }
    }
  });
  return wrong ? 1 : 0;
}
