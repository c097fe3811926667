// With fewer elements than ranks, several ranks of Gloo's AllreduceBcube reduce the same element, each in an
// order of its own, and end with different sums. With any argument it has three elements, and passes.
#include <gloo/allreduce_bcube.h>

#include <cstdio>

#include "gloo_ranks.hpp"

int main(int argc, char** /*argv*/) {
  const int count = argc > 1 ? 3 : 1;
  float values[3][3] = {{1e8F}, {-1e8F}, {1}};
  const auto work = [&](const Context& context) {
    gloo::AllreduceBcube<float> bcube(context, {values[context->rank]}, count);
    bcube.run();
    meet(context);
  };
  on_ranks(3, work, 3);
  if (values[0][0] == values[1][0] && values[1][0] == values[2][0]) return 0;
  std::printf("BUG: the ranks end with %g, %g and %g\n", values[0][0], values[1][0], values[2][0]);
  return 1;
}
