#pragma once

#include <stdexcept>

namespace lockstep {

/// A failure that no reset or restart would mend, such as divergence or a file that cannot be written. It is
/// no Error, so that an ElasticGroup lets it through.
class TrainingFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace lockstep
