// Plays the scenarios that its arguments name, one after the other.

#include "tests/double/scenarios/support.hpp"

int main(int argc, char** argv) {
  using namespace lockstep::scenarios;
  Scenarios all = working_scenarios();
  all.merge(failing_scenarios());
  int status = argc > 1 ? 0 : 2;
  for (int done = 0; done < argc - 1 && status == 0; ++done) status = play(all, 2, argv + done);
  return status;
}
