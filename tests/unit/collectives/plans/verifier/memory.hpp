#pragma once

#include <vector>

#include "expressions.hpp"

namespace lockstep::verifier {

/// One rank's buffers during one tile. Input is lost when the output over it is written, and output is
/// unreadable until then, so what runs here runs both in place and out of place.
class Memory {
 public:
  Memory(const World& world, int chunks)
      : world_(&world), scratch_(chunks, unwritten), output_(chunks, unwritten) {}

  [[nodiscard]] Value read(const Expressions& expressions, Position at, Place place, int chunk) const {
    require_buffer(at, place, chunk);
    if (place == Place::input) {
      if (output_[chunk] != unwritten)
        refute(Flaw::overwritten, at, "reads input chunk {} after its output", chunk);
      return expressions.of({at.rank, chunk});
    }
    const Value value = (place == Place::scratch ? scratch_ : output_)[chunk];
    if (value == unwritten) refute(Flaw::uninitialised, at, "reads chunk {} before writing it", chunk);
    return value;
  }

  void write(Position at, Place place, int chunk, Value value) {
    require_buffer(at, place, chunk);
    (place == Place::scratch ? scratch_ : output_)[chunk] = value;
  }

  [[nodiscard]] Value result(Position at, int chunk) const {
    if (output_[chunk] == unwritten) refute(Flaw::wrong_result, at, "never writes output chunk {}", chunk);
    return output_[chunk];
  }

 private:
  static constexpr Value unwritten = -1;

  void require_buffer(Position at, Place place, int chunk) const {
    if (!exists(*world_, at.rank, place, chunk))
      refute(Flaw::malformed, at, "has no chunk {} in that buffer", chunk);
  }

  const World* world_;
  std::vector<Value> scratch_;
  std::vector<Value> output_;
};

}  // namespace lockstep::verifier
