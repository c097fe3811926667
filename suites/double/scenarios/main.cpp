#include "suites/double/scenarios/stage.hpp"

int main(int argc, char** argv) {
  using namespace lockstep::scenarios;
  Plays all = working_scenarios();
  all.merge(failing_scenarios());
  return play(all, argc, argv);
}
