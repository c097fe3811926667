// The flags that mean the same in every command.
#pragma once

#include "cli/support/flags.hpp"
#include "suites/common/job_settings.hpp"
#include "suites/conformance/judge/known_bugs.hpp"

namespace lockstep::cli {

/// Each add function declares some flags, and parsing stores their values here.
struct CommonFlags : JobSettings {
  /// --ranks, and all that add_timeout() adds.
  void add_job(Flags& flags);
  /// --timeout, and the flags that name hosts. Parsing sets `cluster` from them, or else from someone else's
  /// launcher or the batch job's allocation, and makes its slots the default number of ranks.
  void add_timeout(Flags& flags);
  /// --plugin and --library.
  void add_plugin(Flags& flags);
  /// --method, which fills `options.method`.
  void add_method(Flags& flags);
  /// --method with a list, which fills `methods`.
  void add_methods(Flags& flags, const std::string& help);
  /// The same with "all" and METHOD@LIBRARY, and --variant, --plugin and --library. `more` ends the help.
  void add_variants(Flags& flags, const std::string& more);
  /// --out.
  void add_out(Flags& flags);
  /// --expect, which refuses a file that cannot be used.
  void add_expect(Flags& flags);

  /// Set it before adding flags, for a command whose ranks must all be on this host.
  bool is_for_one_host = false;
  /// Likewise, for one that starts its own ranks even where someone else's launcher started it.
  bool is_a_launcher = false;
  /// Likewise, for one whose --ranks takes a list. That fills `rank_counts`, and `ranks` gets the largest.
  bool takes_rank_counts = false;

  std::vector<int> rank_counts;
  /// Empty for a new folder under lockstep-results/.
  std::string out;
  /// The expectations file, if any.
  std::string expect;
  /// The known bugs in its `allow`.
  std::vector<std::string> allowed_by_expectations;
};

/// Refuses a number of ranks that contradicts someone else's launcher.
void require_launchers_size(const CommonFlags& common);
/// For a command that cannot run under one.
void refuse_other_launchers();

/// --allow and --strict. `bugs` gets all the known ones, with those that the user allows marked so.
void add_known_bug_flags(Flags& flags, std::vector<conformance::KnownBug>& bugs, bool& strict);

}  // namespace lockstep::cli
