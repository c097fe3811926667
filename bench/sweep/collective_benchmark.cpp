#include "bench/sweep/collective_benchmark.hpp"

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

std::size_t buffer_sets(const Point& point, const Mode& mode) {
  const auto group = static_cast<std::size_t>(mode.group);
  if (!mode.back_to_back || !mode.fresh) return group;
  const std::size_t room = mode.place == BufferPlace::device ? device_rotation_bytes : rotation_bytes;
  const std::size_t fitting = room / std::max<std::size_t>(stride_of(point, mode) * group, 1);
  return group * std::clamp<std::size_t>(fitting, 1, longest_batch);
}

std::byte* bytes_of(const Buffer& buffer) { return static_cast<std::byte*>(buffer.data()); }

}  // namespace

void prefer_blocking_nccl() { setenv("NCCL_COMM_BLOCKING", "1", 0); }

SweepMemory::SweepMemory(Communicator& comm, std::span<const Point> points, const Mode& asked) {
  const Mode mode = asked.placed(asked.place == BufferPlace::device ||
                                 (asked.place == BufferPlace::by_method && comm.device()));
  for (const Point& point : points)
    half_ = std::max(half_, stride_of(point, mode) * buffer_sets(point, mode));
  half_ = round_up(half_ + 1, page_bytes);
  if (mode.place == BufferPlace::device) {
    comm_stream_ = CommStream::for_worker(comm);
    if (mode.shared) {
      registered_ = comm_stream_->allocate_registered(2 * half_, mode.symmetric);
    } else {
      on_device_ = device::Allocation(comm_stream_->gpu(), 2 * half_);
    }
    start_ = mode.shared ? registered_.get() : on_device_.data();
    comm_stream_->stream().zero(start_, 2 * half_);
    comm_stream_->wait();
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

CollectiveBenchmark::CollectiveBenchmark(Communicator& comm, const Point& point, const Mode& mode,
                                         const SweepMemory& memory, CallVariant variant)
    : comm_(comm),
      comm_stream_(memory.comm_stream()),
      point_(point),
      mode_(mode.placed(comm_stream_ != nullptr)),
      variant_(std::move(variant)),
      rank_(comm.rank()),
      traits_(traits_of(point.collective)),
      input_(reduces(point.collective) ? ValuePattern::of_input(point.type, point.op, rank_, point.ranks)
                                       : ValuePattern::of_bits(point.type)),
      result_(reduces(point.collective)
                  ? ValuePattern::of_result(point.type, point.op, point.ranks, variant_.prescale)
                  : input_),
      counts_(point.ranks, point.count) {
  for (std::size_t index = 0; index < buffer_sets(point, mode_); ++index)
    buffers_.push_back(make_buffers(memory, index));
  requests_.reserve(mode.group);
  if (comm_stream_ != nullptr) device_patterns_.emplace(comm_stream_->stream(), input_, result_);
}

CollectiveBenchmark::CallBuffers CollectiveBenchmark::make_buffers(const SweepMemory& memory,
                                                                   std::size_t index) const {
  const std::size_t offset = index * stride_of(point_, mode_) + mode_.misalignment * size_of(point_.type);
  std::byte* in = memory.inputs() + offset;
  std::byte* out = point_.in_place ? in : memory.outputs() + offset;
  if (point_.in_place && traits_.in_place == InPlace::own_block)
    (traits_.out_per_rank ? in : out) += rank_ * point_.count * size_of(point_.type);
  const auto buffer = [&](std::byte* data, std::size_t blocks) {
    return Buffer(blocks == 0 ? nullptr : data, point_.count * blocks, point_.type,
                  comm_stream_ != nullptr ? Memory::device : Memory::host);
  };
  const CallArguments arguments{.in = buffer(in, traits_.in_blocks(rank_, point_.ranks, point_.root)),
                                .out = buffer(out, traits_.out_blocks(rank_, point_.ranks, point_.root)),
                                .reduction = Reduction(point_.op).scaled(variant_.prescale),
                                .root = point_.root,
                                .counts = counts_,
                                .to = (rank_ + 1) % point_.ranks,
                                .from = (rank_ + point_.ranks - 1) % point_.ranks};
  // The phase differs from that of the point before, which left its results here.
  return {arguments, index + point_.count};
}

std::int64_t CollectiveBenchmark::largest_batch() const {
  if (mode_.back_to_back && !mode_.fresh) return longest_batch;
  return static_cast<std::int64_t>(buffers_.size()) / mode_.group;
}

std::span<CollectiveBenchmark::CallBuffers> CollectiveBenchmark::buffers_for(std::int64_t iterations) {
  return std::span(buffers_).first(mode_.fresh ? iterations * mode_.group : mode_.group);
}

std::size_t CollectiveBenchmark::start_of(const CallBuffers& buffers, std::size_t rank) const {
  return buffers.phase + (reduces(point_.collective) ? 0 : rank * rank_distance);
}

std::size_t CollectiveBenchmark::source_of(const CallBuffers& buffers, std::size_t output_block) const {
  if (traits_.source == BlockSource::root) return buffers.root;
  return traits_.source == BlockSource::sender ? buffers.from : output_block;
}

// Checking a call's arguments takes about 0.1 us, which is our cost and must not count against a vendor.
void CollectiveBenchmark::prepare_vendor_calls() {
  if (!detail::Access::engine(comm_).info().is_plugin) return;
  if (!traits_.has_one_count || mode_.group > 1 || variant_.stand_in) return;
  for (const CallBuffers& buffers : buffers_) {
    vendor_calls_.push_back({.collective = point_.collective,
                             .type = point_.type,
                             .reduction = reduces(point_.collective) ? buffers.reduction : Reduction(),
                             .in = bytes_of(buffers.in),
                             .out = bytes_of(buffers.out),
                             .count = point_.count,
                             .root = has_root(point_.collective) ? point_.root : 0,
                             .memory = buffers.in.memory()});
  }
}

void CollectiveBenchmark::prepare(std::int64_t iterations) {
  if (has_called_ && vendor_calls_.empty()) prepare_vendor_calls();
  if (mode_.graph_launches > 0 && !graphs_.contains(iterations)) capture(iterations);
  if (!written_ || mode_.fresh) write_inputs(iterations);
}

void CollectiveBenchmark::write_inputs(std::int64_t iterations) {
  for (CallBuffers& buffers : buffers_for(iterations)) {
    ++buffers.phase;
    if (device_patterns_) {
      device_patterns_->write(buffers.in.data(), buffers.in.count(), start_of(buffers, rank_));
    } else {
      input_.write(bytes_of(buffers.in), buffers.in.count(), start_of(buffers, rank_));
    }
  }
  if (comm_stream_ != nullptr) comm_stream_->wait();
  written_ = true;
}

void CollectiveBenchmark::call(Operations<void>& calls, const CallArguments& arguments) const {
  variant_.stand_in ? variant_.stand_in(calls, arguments)
                    : call_collective(calls, traits_.collective, arguments);
}

void CollectiveBenchmark::enqueue(std::int64_t iterations) {
  OnStream calls = comm_stream_->calls();
  for (std::int64_t iteration = 0; iteration < iterations; ++iteration) {
    const std::span group_buffers(&buffers_[mode_.fresh ? iteration * mode_.group : 0], mode_.group);
    if (mode_.group == 1) {
      call(calls, group_buffers.front());
    } else {
      calls.group([&] {
        for (const CallBuffers& buffers : group_buffers) call_collective(calls, traits_.collective, buffers);
      });
    }
    if (mode_.waits) calls.synchronize();
    if (variant_.on_issued) variant_.on_issued();
  }
}

void CollectiveBenchmark::capture(std::int64_t iterations) {
  // A first call may set up connections, which a graph should not be made to hold.
  if (graphs_.empty()) {
    enqueue(1);
    comm_stream_->wait();
    written_ = false;
  }
  graphs_[iterations] = comm_stream_->stream().capture([&] { enqueue(iterations); });
}

void CollectiveBenchmark::run_on_stream(std::int64_t iterations) {
  if (mode_.graph_launches == 0) enqueue(iterations);
  for (std::int64_t launch = 0; launch < mode_.graph_launches; ++launch) {
    comm_stream_->stream().replay(graphs_[iterations]);
    if (variant_.on_issued) variant_.on_issued();
  }
  comm_stream_->wait();
}

void CollectiveBenchmark::run_iteration(std::size_t first) {
  if (!vendor_calls_.empty()) return detail::Access::repeat(comm_, vendor_calls_[first]);
  const CallBuffers* group_buffers = &buffers_[first];
  if (mode_.group == 1) {
    call(comm_, *group_buffers);
    has_called_ = true;
    return;
  }
  Operations<Request> async = comm_.async();
  for (const CallBuffers& buffers : std::span(group_buffers, mode_.group))
    requests_.push_back(call_collective(async, traits_.collective, buffers));
  for (Request& request : requests_) request.wait();
  requests_.clear();
}

void CollectiveBenchmark::run(std::int64_t iterations) {
  if (comm_stream_ != nullptr && comm_stream_->has_streams()) return run_on_stream(iterations);
  for (std::int64_t iteration = 0; iteration < iterations; ++iteration) {
    run_iteration(mode_.fresh ? iteration * mode_.group : 0);
    if (variant_.on_issued) variant_.on_issued();
  }
}

WrongValues CollectiveBenchmark::verify(std::int64_t iterations) {
  WrongValues wrong;
  if (mode_.checks == 0) return wrong;
  if (mode_.graph_launches > 1 && point_.in_place) {
    // Each launch but the first took the result before it as its input.
    write_inputs(iterations);
    comm_stream_->stream().replay(graphs_[iterations]);
    comm_stream_->wait();
  }
  // Where the input has a block for each rank, this rank's comes to it.
  const std::size_t own_block = traits_.in_per_rank ? rank_ * point_.count : 0;
  for (const CallBuffers& buffers : buffers_for(iterations)) {
    for (std::size_t block = 0; block * point_.count < buffers.out.count(); ++block) {
      const std::size_t first = block * point_.count;
      const std::byte* const data = bytes_of(buffers.out) + first * size_of(point_.type);
      const std::size_t start = start_of(buffers, source_of(buffers, block)) + own_block;
      if (device_patterns_) {
        device_patterns_->compare(data, point_.count, start, first);
      } else {
        wrong.add(result_.compare(data, point_.count, start, first));
      }
    }
  }
  return device_patterns_ ? device_patterns_->finish() : wrong;
}

}  // namespace lockstep::bench
