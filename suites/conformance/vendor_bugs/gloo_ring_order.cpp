// In Gloo's AllreduceRing each rank adds the others' values in an order of its own, so ranks end with
// different sums. With any argument it adds values whose sum does not round, and passes.
#include <gloo/allreduce_ring.h>

#include <cstdio>

#include "gloo_ranks.hpp"

int main(int argc, char** /*argv*/) {
  const float large = argc > 1 ? 100 : 1e8F;
  float values[3] = {large, 1, -large};
  on_ranks(3, [&](const Context& context) {
    gloo::AllreduceRing<float> ring(context, {&values[context->rank]}, 1);
    ring.run();
    meet(context);
  });
  if (values[0] == values[1] && values[1] == values[2]) return 0;
  std::printf("BUG: the ranks end with %g, %g and %g\n", values[0], values[1], values[2]);
  return 1;
}
