// Gloo's allgather takes an offset modulo the output's size, and so dies of SIGFPE when that is empty.
// With any argument it gathers one element from each rank, and passes.
#include <gloo/allgather.h>

#include "gloo_ranks.hpp"

int main(int argc, char** /*argv*/) {
  const std::size_t count = argc > 1 ? 1 : 0;
  on_ranks(2, [&](const Context& context) {
    float in[1] = {};
    float out[2] = {};
    gloo::AllgatherOptions options(context);
    options.setInput(in, count);
    options.setOutput(out, 2 * count);
    gloo::allgather(options);
  });
}
