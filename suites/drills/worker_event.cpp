#include "suites/drills/cues.hpp"

namespace lockstep::drill {

Record Cue::to_record() const {
  Record record("cue");
  record.set("what", static_cast<int>(kind)).set("pid", worker.pid).set("born", worker.born);
  record.set("generation", where.generation).set("rank", where.rank).set("ranks", where.ranks);
  record.set("step", where.step).set("phase", static_cast<int>(phase)).set("at_door", is_at_door);
  return record.set("time", time.time_since_epoch().count());
}

Cue Cue::from(const Record& record) {
  const auto small = [&](std::string_view key) { return static_cast<int>(record.integer(key)); };
  return {static_cast<Kind>(small("what")),
          {small("pid"), record.integer("born")},
          {record.integer("generation"), small("rank"), small("ranks"), record.integer("step")},
          static_cast<Phase>(small("phase")),
          record.flag("at_door"),
          Clock::time_point(Clock::duration(record.integer("time")))};
}

}  // namespace lockstep::drill
