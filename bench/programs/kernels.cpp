// Google Benchmark cases for the kernels: KERNEL/TYPE/INSTRUCTION_SET/BYTES. A conversion counts its float32
// side.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <cstring>

#include "lib/aligned_memory.hpp"
#include "lib/kernels/reducer.hpp"
#include "lib/names.hpp"

namespace lockstep {
namespace {

/// As a float of any width, this byte repeated is a normal number, so no case pays for subnormals.
constexpr int filling = 0x3c;

/// `kernel` takes the output, two inputs and the size of each.
template <class Kernel>
void add_case(const std::string& name, Kernel kernel) {
  const auto body = [kernel](benchmark::State& state) {
    const auto bytes = static_cast<std::size_t>(state.range(0));
    const std::array<AlignedMemory, 3> buffers{AlignedMemory(bytes), AlignedMemory(bytes),
                                               AlignedMemory(bytes)};
    for (const AlignedMemory& buffer : buffers) std::memset(buffer.data(), filling, bytes);
    for ([[maybe_unused]] auto iteration : state) {
      kernel(buffers[0].data(), buffers[1].data(), buffers[2].data(), bytes);
      benchmark::ClobberMemory();
    }
    state.SetBytesProcessed(state.iterations() * state.range(0));
  };
  benchmark::RegisterBenchmark(name.c_str(), body)->Arg(16 << 10)->Arg(1 << 20)->Arg(64 << 20);
}

void add_binary(const Kernels& set, DataType type, Op op, Stores stores) {
  const char* suffix = stores == Stores::streaming ? "_streaming" : "";
  add_case(fmt::format("{}{}/{}/{}", name_of(op), suffix, name_of(type), set.name),
           [=, kernel = set.binary(type, op)](void* out, const void* a, const void* b, std::size_t bytes) {
             kernel(out, a, b, bytes / size_of(type), stores);
           });
}

void add_conversion(const std::string& name, ConvertKernel kernel) {
  add_case(name, [kernel](void* out, const void* in, const void*, std::size_t bytes) {
    kernel(out, in, bytes / sizeof(float));
  });
}

void add_instruction_set(const Kernels& set) {
  for (const DataType type : {DataType::uint8, DataType::int64, DataType::float32, DataType::float64}) {
    for (const Op op : {Op::sum, Op::max}) add_binary(set, type, op, Stores::cached);
  }
  add_binary(set, DataType::float32, Op::sum, Stores::streaming);
  for (const DataType type : all_data_types) {
    if (!is_narrow_float(type)) continue;
    add_conversion(fmt::format("widen/{}/{}", name_of(type), set.name), set.to_float32(type));
    add_conversion(fmt::format("narrow/{}/{}", name_of(type), set.name), set.from_float32(type));
  }
  add_case(fmt::format("copy/uint8/{}", set.name),
           [copy = set.copy](void* out, const void* in, const void*, std::size_t bytes) {
             copy(out, in, bytes, Stores::cached);
           });
}

/// The whole sum of two ranks' values as the engines make it, with any widening and narrowing.
void add_reducer(DataType type) {
  add_case(fmt::format("combine/{}/{}", name_of(type), kernels().name),
           [type, reducer = Reducer(type, Op::sum, 2)](std::byte* out, const std::byte* a, const std::byte* b,
                                                       std::size_t bytes) {
             const std::array operands{Operand{a, Stage::input}, Operand{b, Stage::input}};
             reducer.combine(out, Stage::result, operands, bytes / size_of(type));
           });
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const lockstep::Kernels& set : lockstep::all_kernels()) lockstep::add_instruction_set(set);
  for (const lockstep::DataType type : lockstep::all_data_types) lockstep::add_reducer(type);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
