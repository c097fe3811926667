#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <lockstep/fusion.hpp>

namespace lockstep {

/// The same on every rank.
struct AccumulatorOptions {
  /// Backward passes in a window.
  int passes = 1;
  /// The result is the sum of samples * gradient over all passes and ranks; this divides it by the samples.
  bool average = true;
  /// Scales the result down to this Euclidean norm if it is longer. Zero never does.
  double clip_norm = 0;
  /// Adds in 64-bit fixed point, so that the result does not depend on which rank or pass held a gradient.
  bool exact = false;
  /// For the wire only: passes are added in float32. Not with `exact`.
  Compression compression = Compression::none;
  BucketOptions buckets;
};

/// Turns several backward passes on every rank into one communication and one gradient.
///
/// It borrows the communicator and the gradient tensors, which must outlive it and stay where they are.
/// Each pass overwrites the tensors with its own mean gradient; nothing needs zeroing. From the first
/// ready() of a window's last pass until end_pass() returns, make no other call on that communicator. One
/// thread at a time may use it. After an Error other than `invalid_argument` it can only be destroyed, which
/// waits for the buckets in flight.
class LOCKSTEP_API Accumulator {
 public:
  /// All ranks get the same answer for a window.
  enum class Window : std::uint8_t {
    open,      ///< More passes are due, and nothing was sent.
    update,    ///< The tensors hold the result, to be applied on every rank.
    skipped,   ///< Some gradient was not finite, or there were no samples. Apply nothing.
    finished,  ///< No rank had made a pass.
  };

  /// Collective. List first the tensors that a backward pass finishes first. Throws `mismatch` unless all
  /// ranks list the same sizes, with the same options.
  Accumulator(Communicator& comm, const std::vector<std::span<float>>& gradients,
              const AccumulatorOptions& options = {});
  /// The same for float32 buffers, which may all be on the device. They are then read in the order of
  /// BucketOptions::stream, and a window's result is whole when the call that closes it returns.
  Accumulator(Communicator& comm, std::span<const Buffer> gradients, const AccumulatorOptions& options = {});
  Accumulator(Accumulator&& other) noexcept;
  Accumulator& operator=(Accumulator&& other) noexcept;
  ~Accumulator();

  /// A pass without samples counts towards the window, and its tensors are not read.
  void begin_pass(std::size_t samples = 1);
  /// Optional: takes one tensor early, so that its bucket can go out while the last pass still runs.
  void ready(std::size_t tensor);
  /// Takes the other tensors. Collective on a window's last pass.
  [[nodiscard]] Window end_pass();
  /// Collective, and matches a peer's last end_pass(): closes the window with the passes it has, if any.
  /// A rank that is out of data calls it until it says `finished`, and so takes every update.
  [[nodiscard]] Window flush();

  /// Windows that ended in `update`: the position of a learning-rate schedule.
  [[nodiscard]] std::int64_t updates() const;
  /// Of the last closed window: the samples on all ranks, and the result's norm before clipping.
  [[nodiscard]] std::int64_t samples() const;
  [[nodiscard]] double norm() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
