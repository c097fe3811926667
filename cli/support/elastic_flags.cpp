#include "cli/support/elastic_flags.hpp"

#include <unistd.h>

#include "cli/support/common_flags.hpp"
#include "collectives/stores/etcd.hpp"
#include "launch/process/process.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"

namespace lockstep::cli {

void add_elastic_flags(Flags& flags, std::optional<Elasticity>& target, Cluster& cluster) {
  const auto given = std::make_shared<Elasticity>(Elasticity{.min_ranks = 0});
  Elasticity& elastic = *given;
  flags.integer("--min-ranks", elastic.min_ranks, 1, max_ranks,
                "Make the job elastic: go on while this many ranks are left");
  flags.integer("--max-ranks", elastic.max_ranks, 1, max_ranks,
                "With --min-ranks: never grow past this many");
  flags.toggle("--replace", elastic.replace, "With --min-ranks: start a new worker for each that dies");
  flags.integer("--max-resets", elastic.max_resets, 0, Flags::unlimited,
                "With --min-ranks: give up after this many failures");
  flags.seconds("--wait-for-minimum", elastic.wait_for_minimum,
                "With --min-ranks: how long to wait while there are too few");
  flags.text("--job-file", elastic.job_file, "FILE",
             "With --min-ranks: write what `lockstep join` needs there");
  flags.value("--discover", "SCRIPT",
              "With --min-ranks: follow the HOST:SLOTS lines that it prints each second",
              [given](const std::string& script) {
                // As with any other file, a bare name may mean one in this folder.
                const bool is_here = !find_program(script) && access(script.c_str(), F_OK) == 0;
                given->discovery = launch::require_program(is_here ? existing_path(script) : script);
              });
  const auto store = std::make_shared<std::string>();
  flags.value("--store", "etcd://HOST:PORT",
              "Keep the store there, so that an elastic job outlives any one host",
              [store](const std::string& url) {
                if (!is_etcd(url)) refuse("give a URL such as etcd://HOST:2379, not '{}'", url);
                check_etcd_url(url);
                *store = url;
              });
  for (const char* name :
       {"--max-ranks", "--replace", "--max-resets", "--wait-for-minimum", "--job-file", "--discover"})
    flags.needs(name, "--min-ranks");
  flags.after_parsing([&flags, &target, &cluster, given, store] {
    cluster.store = *store;
    if (flags.given("--min-ranks")) target = *given;
    if (flags.given("--discover") && flags.given("--ranks"))
      refuse("--discover decides the number of ranks; bound it with --max-ranks, not --ranks");
  });
}

}  // namespace lockstep::cli
