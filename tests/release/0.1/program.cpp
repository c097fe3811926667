// A program as a user of release 0.1 could have written it. Every later release must compile it unchanged.
// Usage: program HISTORY_FOLDER

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include <lockstep/lockstep.hpp>
#include <lockstep/plugin.h>

namespace {

using namespace lockstep;
using namespace std::chrono_literals;
using Floats = std::vector<float>;
using Ints = std::vector<int>;

void hold(bool is_true, int line) {
  if (is_true) return;
  std::fprintf(stderr, "program.cpp:%d no longer holds\n", line);
  std::_Exit(1);
}
#define HOLD(...) hold((__VA_ARGS__), __LINE__)

// A plug-in that was built for 0.1 finds each field and value where it was.
static_assert(LOCKSTEP_PLUGIN_VERSION == 1 && LOCKSTEP_ABORTED == 7 && LOCKSTEP_SEND_RECEIVE == 11);
static_assert(LOCKSTEP_FLOAT8_E5M2 == 13 && LOCKSTEP_BIT_XOR == 7 && LOCKSTEP_DEVICE_MEMORY == 1);
static_assert(sizeof(lockstep_error) == 1024 && offsetof(lockstep_call, memory) == 112);
static_assert(offsetof(lockstep_store, check) == 24 && offsetof(lockstep_setup, is_elastic) == 56);
static_assert(offsetof(lockstep_group, device) == 20 && offsetof(lockstep_library, gpus) == 48);
static_assert(offsetof(lockstep_plugin, run) == 48 && offsetof(lockstep_plugin, deregister_buffer) == 168);

static_assert(data_type_of<Float16>() == DataType::float16 && data_type_of<BFloat16>() == DataType::bfloat16);
static_assert(size_of(data_type_of<Float8E4M3>()) == 1 && size_of(data_type_of<Float8E5M2>()) == 1);

/// A user's own store must not gain a pure virtual function.
class OwnStore : public Store {
 public:
  void set(const std::string& key, const std::string& value) override { inner_->set(key, value); }
  std::optional<std::string> wait(const std::string& key, Duration timeout) override {
    return inner_->wait(key, timeout);
  }
  std::string compare_and_swap(const std::string& key, const std::string& expected,
                               const std::string& desired) override {
    return inner_->compare_and_swap(key, expected, desired);
  }

 private:
  std::shared_ptr<Store> inner_ = Store::in_memory();
};

template <class Call>
bool throws(ErrorCode code, Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code() == code && error.peer() < 2;
  }
  return false;
}

void collectives(Communicator& comm) {
  const int rank = comm.rank();
  const int peer = 1 - rank;
  const Ints one{rank + 1};
  const Ints two{10 * rank, 10 * rank + 1};
  const std::array<std::size_t, 2> counts{1, 1};
  Ints single(1);
  Ints pair(2);
  comm.all_reduce(one, single, Op::max);
  HOLD(single == Ints{2});
  comm.reduce(one, single, 0);
  comm.broadcast(single, 0);
  HOLD(single == Ints{3});
  comm.reduce_scatter(two, single);
  HOLD(single == Ints{10 + 2 * rank});
  comm.gather(one, rank == 0 ? Buffer(pair) : Buffer(), 0);
  comm.scatter(pair, single, 0);
  HOLD(single == one);
  comm.all_to_all(two, pair);
  HOLD(pair == Ints{rank, 10 + rank});
  comm.all_gather_v(one, pair, counts);
  HOLD(pair == Ints{1, 2});
  comm.all_to_all_v(two, counts, pair, counts);
  HOLD(pair == Ints{rank, 10 + rank});
  comm.send_receive(one, peer, single, peer);
  HOLD(single == Ints{peer + 1});
  rank == 0 ? comm.send(two, 1) : comm.receive(pair, 0);
  HOLD(rank == 0 || pair == Ints{0, 1});

  Request request = comm.async().all_gather(ConstBuffer(one.data(), 1, DataType::int32, Memory::host), pair);
  request.wait();
  HOLD(request.done() && pair == Ints{1, 2});

  SharedBuffer<float> shared = comm.allocate<float>(4);
  shared[3] = 1;
  comm.all_reduce(shared, Reduction(Op::sum).scaled(2, 4).compressed(Compression::bfloat16));
  HOLD(shared.size() == 4 && shared[3] == 16 && Buffer(shared).bytes() == 16);
  HOLD(comm.split(rank)->size() == 1 && comm.method() == "tcp" && !comm.device());
  comm.barrier();
}

void gradients(Communicator& comm) {
  Floats tensor{1, 2};
  Fusion fusion(comm, {tensor}, Op::sum, {.bytes = 1024, .overlap = false});
  fusion.ready(0);
  fusion.wait();
  HOLD(tensor == Floats{2, 4});

  Accumulator accumulator(comm, {std::span(tensor)}, {.passes = 2, .average = true, .exact = true});
  for (const auto due : {Accumulator::Window::open, Accumulator::Window::update}) {
    accumulator.begin_pass(3);
    tensor = {3, 4};
    accumulator.ready(0);
    HOLD(accumulator.end_pass() == due);
  }
  HOLD(tensor == Floats{3, 4} && accumulator.norm() == 5);
  HOLD(accumulator.samples() == 12 && accumulator.updates() == 1);
  HOLD(accumulator.flush() == Accumulator::Window::finished);
}

/// Only compiled, since it needs a GPU and a vendor's communicator.
[[maybe_unused]] void on_a_device(void* handle, void* stream, float* data) {
  Communicator comm = Communicator::borrow(handle, {.method = "nccl", .threads = true, .device = 0});
  const Buffer buffer(data, 1, Memory::device);
  const Registration registration = comm.register_buffer(buffer);
  OnStream calls = comm.on(stream);
  calls.group([&] { calls.all_reduce(buffer); });
  calls.synchronize();
}

/// Returns whether this worker is the keeper.
bool elastic_job(int worker, std::shared_ptr<Store> store, const std::string& folder) {
  ElasticGroup group(
      worker, std::move(store),
      {.communicator = {.timeout = 100s}, .commit_interval = 1, .initial_ranks = 2, .min_ranks = 2});
  Sampler sampler(6, 4);
  Floats weights{0};
  int resets = 0;
  long seen = 0;
  group.add("weights", weights);
  group.add_object("seen", seen);
  group.on_reset([&](Communicator& /*comm*/, const Reset& reset) { resets += reset.ranks_after == 2; });
  const ElasticGroup::Ending ending = group.run([&](Communicator& comm) {
    Recorder recorder(
        folder, {.weights = {{"weights", weights}}},
        {.rank = comm.rank(), .ranks = comm.size(), .first_step = group.steps() + 1, .epoch_samples = 6});
    for (std::int64_t step = group.steps() + 1; step <= sampler.steps_per_epoch(); ++step) {
      Floats gradient{0};
      for (const Sampler::Indices pass : Sampler::deal(sampler.batch(step), 1, comm.rank(), comm.size())) {
        recorder.samples(pass, sampler.epoch_of(step));
        gradient[0] += static_cast<float>(pass[0]);
      }
      comm.all_reduce(gradient);
      weights[0] += gradient[0];
      ++seen;
      recorder.step({.ends_epoch = sampler.ends_epoch(step), .rate = 1});
      group.commit();
    }
    recorder.finish();
    HOLD(recorder.error().empty());
  });
  HOLD(ending == ElasticGroup::Ending::finished && weights[0] == 15 && seen == 2 && resets == 1);
  HOLD(group.generation() == 1);
  return group.is_keeper();
}

}  // namespace

int main(int argc, char** argv) {
  HOLD(argc == 2);
  const auto served = Store::serve("127.0.0.1:0", "a token for this test");
  const auto own = std::make_shared<OwnStore>();
  std::atomic<int> keepers = 0;
  const auto play = [&](int rank) {
    Communicator comm(rank, 2, own, {.method = "tcp", .timeout = 100s, .address = "127.0.0.1"});
    collectives(comm);
    gradients(comm);
    keepers += elastic_job(rank, Store::connect(served->address(), "a token for this test"), argv[1]);
  };
  std::thread other(play, 1);
  play(0);
  other.join();
  HOLD(keepers == 1);

  Communicator alone = Communicator::from_environment();
  alone.abort();
  HOLD(alone.size() == 1 && throws(ErrorCode::aborted, [&] { alone.barrier(); }));

  // A checkpoint stores no order of samples, so it must be the same for good.
  Sampler sampler(6, 6, 1);
  for (const std::size_t sample : sampler.batch(2)) std::printf("%zu ", sample);
}
