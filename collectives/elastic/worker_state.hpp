#pragma once

#include <vector>

#include <lockstep/communicator.hpp>

#include "collectives/elastic/group_state.hpp"
#include "lib/aligned_memory.hpp"
#include "lib/device/gpu.hpp"

namespace lockstep::elastic {

/// The memory that a worker registered, and how far it has come.
class WorkerState {
 public:
  /// State that its owner turns into bytes and back.
  struct SerializedPart {
    std::function<std::string()> save;
    std::function<void(const std::string&)> load;
    std::string snapshot;
  };

  explicit WorkerState(int commit_interval)
      : interval_(commit_interval), layout_(static_cast<std::uint64_t>(commit_interval)) {}

  void add(const std::string& name, Buffer part);
  void add(const std::string& name, SerializedPart part);

  [[nodiscard]] std::int64_t steps() const { return steps_; }
  /// True if that made a commit.
  bool end_step();
  void commit();
  /// Goes back to the last commit.
  void restore();
  /// For a worker that the job went on without.
  void forget() { steps_ = committed_ = stateless; }

  /// Collective. Gives every rank the source's state. If it fails, this rank's is as it was.
  void sync(Communicator& comm, const Generation& generation);

 private:
  /// Room for a copy of each part, in the memory that the part has.
  struct Image {
    AlignedMemory on_host;
    device::Allocation on_device;
    std::vector<Buffer> parts;
  };

  [[nodiscard]] Image make_image() const;
  /// Device parts are copied on the legacy default stream, which a communicator's calls also follow.
  void copy(const std::vector<Buffer>& to, const std::vector<Buffer>& from) const;

  std::int64_t interval_;
  std::vector<Buffer> parts_;
  std::vector<SerializedPart> serialized_;
  /// The last communicator's; failing that, the current device is used.
  std::optional<int> gpu_;
  /// A hash of what was registered.
  std::uint64_t layout_;
  std::int64_t steps_ = stateless;
  std::int64_t committed_ = stateless;
  Image snapshot_;
};

}  // namespace lockstep::elastic
