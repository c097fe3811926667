#include "bench/sweep/point_trial.hpp"

#include <cstdlib>
#include <cstring>

#include "collectives/communicator/access.hpp"

namespace lockstep::bench {
namespace {

constexpr std::size_t longest_batch = 100;
/// Fresh buffers for calls made back to back take turns within this much memory.
constexpr std::size_t rotation_bytes = 16 << 20;
/// Far more on a GPU, where each batch ends in a wait that the calls within it do not need.
constexpr std::size_t device_rotation_bytes = 512 << 20;
constexpr std::size_t page_bytes = 4096;
/// Sets the data of different ranks apart. Any number does that is not near a fraction of the period.
constexpr std::size_t rank_distance = 389;

std::size_t stride_of(const Point& point, const Mode& mode) {
  return round_up(point.bytes() + mode.misalignment * size_of(point.type), cache_line);
}

std::size_t slot_count(const Point& point, const Mode& mode) {
  const auto group = static_cast<std::size_t>(mode.group);
  if (!mode.back_to_back || !mode.fresh) return group;
  const std::size_t room = mode.place == Place::device ? device_rotation_bytes : rotation_bytes;
  const std::size_t fitting = room / std::max<std::size_t>(stride_of(point, mode) * group, 1);
  return group * std::clamp<std::size_t>(fitting, 1, longest_batch);
}

std::byte* bytes_of(const Buffer& buffer) { return static_cast<std::byte*>(buffer.data()); }

}  // namespace

void prefer_blocking_nccl() { setenv("NCCL_COMM_BLOCKING", "1", 0); }

Arena::Arena(Communicator& comm, std::span<const Point> points, const Mode& asked) {
  const Mode mode =
      asked.placed(asked.place == Place::device || (asked.place == Place::by_method && comm.device()));
  for (const Point& point : points) half_ = std::max(half_, stride_of(point, mode) * slot_count(point, mode));
  half_ = round_up(half_ + 1, page_bytes);
  if (mode.place == Place::device) {
    lane_ = DeviceLane::for_worker(comm);
    on_device_ = device::Allocation(lane_->gpu(), 2 * half_);
    if (mode.shared) registration_ = comm.register_buffer(on_device_.buffer());
    start_ = on_device_.data();
    lane_->stream().zero(start_, 2 * half_);
    lane_->wait();
    return;
  }
  if (mode.shared) {
    shared_ = comm.allocate<std::byte>(2 * half_);
  } else {
    private_ = AlignedMemory(2 * half_);
  }
  start_ = mode.shared ? shared_.data() : private_.data();
  std::memset(start_, 0, 2 * half_);
}

PointTrial::PointTrial(Communicator& comm, const Point& point, const Mode& mode, const Arena& arena)
    : comm_(comm),
      lane_(arena.lane()),
      point_(point),
      mode_(mode.placed(lane_ != nullptr)),
      rank_(comm.rank()),
      spec_(spec_of(point.collective)),
      input_(reduces(point.collective) ? Cycle::of_input(point.type, point.op, rank_, point.ranks)
                                       : Cycle::of_bits(point.type)),
      result_(reduces(point.collective) ? Cycle::of_result(point.type, point.op, point.ranks) : input_),
      counts_(point.ranks, point.count) {
  for (std::size_t index = 0; index < slot_count(point, mode_); ++index)
    slots_.push_back(make_slot(arena, index));
  requests_.reserve(mode.group);
  if (lane_ != nullptr) device_cycles_.emplace(lane_->stream(), input_, result_);
}

PointTrial::Slot PointTrial::make_slot(const Arena& arena, std::size_t index) const {
  const std::size_t offset = index * stride_of(point_, mode_) + mode_.misalignment * size_of(point_.type);
  std::byte* in = arena.inputs() + offset;
  std::byte* out = point_.in_place ? in : arena.outputs() + offset;
  if (point_.in_place && spec_.in_place == InPlace::own_block)
    (spec_.out.is_per_rank() ? in : out) += rank_ * point_.count * size_of(point_.type);
  const auto buffer = [&](std::byte* data, const BufferShape& shape) {
    const std::size_t blocks = shape.blocks_on(rank_, point_.ranks, point_.root);
    return Buffer(blocks == 0 ? nullptr : data, point_.count * blocks, point_.type,
                  lane_ != nullptr ? Memory::device : Memory::host);
  };
  const CallArguments arguments{.in = buffer(in, spec_.in),
                                .out = buffer(out, spec_.out),
                                .op = point_.op,
                                .root = point_.root,
                                .counts = counts_,
                                .to = (rank_ + 1) % point_.ranks,
                                .from = (rank_ + point_.ranks - 1) % point_.ranks};
  // The phase differs from that of the point before, which left its results here.
  return {arguments, index + point_.count};
}

std::int64_t PointTrial::largest_batch() const {
  if (mode_.back_to_back && !mode_.fresh) return longest_batch;
  return static_cast<std::int64_t>(slots_.size()) / mode_.group;
}

std::span<PointTrial::Slot> PointTrial::slots_for(std::int64_t iterations) {
  return std::span(slots_).first(mode_.fresh ? iterations * mode_.group : mode_.group);
}

std::size_t PointTrial::start_of(const Slot& slot, std::size_t rank) const {
  return slot.phase + (reduces(point_.collective) ? 0 : rank * rank_distance);
}

std::size_t PointTrial::source_of(const Slot& slot, std::size_t output_block) const {
  if (spec_.source == BlockSource::root) return slot.root;
  return spec_.source == BlockSource::sender ? slot.from : output_block;
}

// Checking a call's arguments takes about 0.1 us, which is our cost and must not count against a vendor.
void PointTrial::prepare_vendor_calls() {
  const std::string_view engine = std::string_view(comm_.method()).substr(0, comm_.method().find(':'));
  if (engine == "shm" || engine == "tcp") return;
  const bool has_equal_blocks =
      !spec_.takes_counts && spec_.source != BlockSource::sender && spec_.source != BlockSource::none;
  if (!has_equal_blocks || mode_.group > 1) return;
  for (const Slot& slot : slots_) {
    vendor_calls_.push_back({.collective = point_.collective,
                             .type = point_.type,
                             .reduction = reduces(point_.collective) ? Reduction(point_.op) : Reduction(),
                             .in = bytes_of(slot.in),
                             .out = bytes_of(slot.out),
                             .count = point_.count,
                             .root = has_root(point_.collective) ? point_.root : 0,
                             .memory = slot.in.memory()});
  }
}

void PointTrial::prepare(std::int64_t iterations) {
  if (has_called_ && vendor_calls_.empty()) prepare_vendor_calls();
  if (mode_.graph_launches > 0 && !graphs_.contains(iterations)) capture(iterations);
  if (!written_ || mode_.fresh) write_inputs(iterations);
}

void PointTrial::write_inputs(std::int64_t iterations) {
  for (Slot& slot : slots_for(iterations)) {
    ++slot.phase;
    if (device_cycles_) {
      device_cycles_->write(slot.in.data(), slot.in.count(), start_of(slot, rank_));
    } else {
      input_.write(bytes_of(slot.in), slot.in.count(), start_of(slot, rank_));
    }
  }
  if (lane_ != nullptr) lane_->wait();
  written_ = true;
}

void PointTrial::enqueue(std::int64_t iterations) {
  OnStream calls = lane_->calls();
  for (std::int64_t iteration = 0; iteration < iterations; ++iteration) {
    const std::span slots(&slots_[mode_.fresh ? iteration * mode_.group : 0], mode_.group);
    if (mode_.group == 1) {
      spec_.call.blocking(calls, slots.front());
    } else {
      calls.group([&] {
        for (const Slot& slot : slots) spec_.call.blocking(calls, slot);
      });
    }
    if (mode_.waits) calls.synchronize();
  }
}

void PointTrial::capture(std::int64_t iterations) {
  // A first call may set up connections, which a graph should not be made to hold.
  if (graphs_.empty()) {
    enqueue(1);
    lane_->wait();
    written_ = false;
  }
  graphs_[iterations] = lane_->stream().capture([&] { enqueue(iterations); });
}

void PointTrial::run_on_stream(std::int64_t iterations) {
  if (mode_.graph_launches == 0) enqueue(iterations);
  for (std::int64_t launch = 0; launch < mode_.graph_launches; ++launch)
    lane_->stream().replay(graphs_[iterations]);
  lane_->wait();
}

void PointTrial::run(std::int64_t iterations) {
  if (lane_ != nullptr && lane_->has_streams()) return run_on_stream(iterations);
  for (std::int64_t iteration = 0; iteration < iterations; ++iteration) {
    const std::size_t first = mode_.fresh ? iteration * mode_.group : 0;
    if (!vendor_calls_.empty()) {
      detail::Access::repeat(comm_, vendor_calls_[first]);
      continue;
    }
    const Slot* slots = &slots_[first];
    if (mode_.group == 1) {
      spec_.call.blocking(comm_, *slots);
      has_called_ = true;
      continue;
    }
    Operations<Request> async = comm_.async();
    for (const Slot& slot : std::span(slots, mode_.group)) requests_.push_back(spec_.call.async(async, slot));
    for (Request& request : requests_) request.wait();
    requests_.clear();
  }
}

WrongValues PointTrial::verify(std::int64_t iterations) {
  WrongValues wrong;
  if (mode_.checks == 0) return wrong;
  if (mode_.graph_launches > 1 && point_.in_place) {
    // Each launch but the first took the result before it as its input.
    write_inputs(iterations);
    lane_->stream().replay(graphs_[iterations]);
    lane_->wait();
  }
  // Where the input has a block for each rank, this rank's comes to it.
  const std::size_t own_block = spec_.in.is_per_rank() ? rank_ * point_.count : 0;
  for (const Slot& slot : slots_for(iterations)) {
    for (std::size_t block = 0; block * point_.count < slot.out.count(); ++block) {
      const std::size_t first = block * point_.count;
      const std::byte* const data = bytes_of(slot.out) + first * size_of(point_.type);
      const std::size_t start = start_of(slot, source_of(slot, block)) + own_block;
      if (device_cycles_) {
        device_cycles_->compare(data, point_.count, start, first);
      } else {
        wrong.add(result_.compare(data, point_.count, start, first));
      }
    }
  }
  return device_cycles_ ? device_cycles_->finish() : wrong;
}

}  // namespace lockstep::bench
