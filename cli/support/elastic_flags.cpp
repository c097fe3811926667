#include "cli/support/elastic_flags.hpp"

#include "collectives/engines/engine.hpp"
#include "lib/fail.hpp"

namespace lockstep::cli {

void add_elastic_flags(Flags& flags, std::optional<Elasticity>& target) {
  struct Given {
    Elasticity elastic{.min_ranks = 0};
    double wait_for_minimum = elastic.wait_for_minimum.count();
  };
  const auto given = std::make_shared<Given>();
  Elasticity& elastic = given->elastic;
  flags.integer("--min-ranks", elastic.min_ranks, 1, max_ranks,
                "Makes the job elastic: go on while this many ranks are left");
  flags.toggle("--replace", elastic.replace, "With --min-ranks: start a new worker for each that is lost");
  flags.integer("--max-resets", elastic.max_resets, 0, Flags::unlimited,
                "With --min-ranks: give up after this many failures");
  flags.number("--wait-for-minimum", given->wait_for_minimum, 0,
               "With --min-ranks: seconds to wait while there are too few");
  flags.after_parsing([&flags, &target, given] {
    given->elastic.wait_for_minimum = std::min(Seconds(given->wait_for_minimum), Deadline::longest);
    if (flags.given("--min-ranks")) target = given->elastic;
    for (const char* name : {"--replace", "--max-resets", "--wait-for-minimum"}) {
      if (flags.given(name) && !target) refuse("{} is for an elastic job, so it needs --min-ranks", name);
    }
  });
}

}  // namespace lockstep::cli
