// What a program on GPUs does when all is well.

#include <nccl.h>

#include <deque>
#include <numeric>

#include "tests/double/scenarios/support.hpp"

namespace lockstep::scenarios {
namespace {

using Counts = std::vector<std::size_t>;

/// Elements `first` to `first + count` of a buffer.
Buffer part(Buffer whole, std::size_t first, std::size_t count) {
  return {static_cast<std::int32_t*>(whole.data()) + first, count, whole.memory()};
}

Values ramp(std::size_t count, int first) {
  Values values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

std::string plugin_in_use() {
  const char* file = std::getenv("LOCKSTEP_PLUGIN");
  return file != nullptr ? file : "";
}

/// Makes the n-th of all kinds of call, apart or in place, inside one buffer. False past the last.
bool make_call(int n, bool in_place, Operations<void> calls, Buffer memory, int rank, int ranks) {
  constexpr std::size_t block = 5;
  const std::size_t all = block * ranks;
  const int root = ranks - 1;
  const Buffer first = part(memory, 0, all);
  const Buffer second = in_place ? first : part(memory, all, all);
  const Buffer own = part(second, rank * block, block);
  Counts by_rank(ranks);
  Counts by_pair(ranks);
  for (int peer = 0; peer < ranks; ++peer) {
    by_rank[peer] = peer % 3;
    by_pair[peer] = (peer + rank) % 3;
  }
  const auto sum = [](const Counts& counts, int end) {
    return std::accumulate(counts.begin(), counts.begin() + end, std::size_t{0});
  };
  const std::vector<std::function<void()>> kinds = {
      [&] { calls.all_reduce(first, second, Op::max); },
      [&] { calls.reduce(first, second, root); },
      [&] { calls.reduce_scatter(first, own); },
      [&] { calls.broadcast(first, second, root); },
      [&] { calls.all_gather(own, first); },
      [&] { calls.gather(own, first, root); },
      [&] { calls.scatter(first, own, root); },
      [&] { calls.all_to_all(first, second); },
      [&] {
        calls.all_gather_v(part(second, sum(by_rank, rank), by_rank[rank]),
                           part(first, 0, sum(by_rank, ranks)), by_rank);
      },
      [&] {
        calls.all_to_all_v(part(first, 0, sum(by_pair, ranks)), by_pair, part(second, 0, sum(by_pair, ranks)),
                           by_pair);
      },
      [&] { calls.send_receive(first, (rank + 1) % ranks, part(memory, all, all), (rank + root) % ranks); },
      [&] { calls.all_reduce(part(first, 0, 0)); },
      [&] { calls.barrier(); },
  };
  if (n < std::ssize(kinds)) kinds[n]();
  return n < std::ssize(kinds);
}

/// Each kind of call on the host, on the device and on a stream gives what our own engine gives.
void collectives() {
  Communicator comm = Communicator::from_environment();
  Communicator ours = Communicator::from_environment({.method = "shm"});
  const DeviceStream stream(comm);
  const Values start = ramp(10 * comm.size(), 1000 * (comm.rank() + 1));
  for (const bool in_place : {false, true}) {
    for (int n = 0;; ++n) {
      const auto make = [&](Operations<void> calls, Buffer memory) {
        return make_call(n, in_place, calls, memory, comm.rank(), comm.size());
      };
      Values expected = start;
      Values on_host = start;
      const DeviceValues on_device(start);
      const DeviceValues on_stream(start);
      if (!make(ours, expected)) break;
      make(comm, on_host);
      make(comm, on_device.buffer());
      make(comm.on(stream), on_stream.buffer());
      comm.on(stream).synchronize();
      const std::string call = " of call " + std::to_string(n) + (in_place ? " in place" : "");
      expect(on_host == expected, "the right result on the host" + call);
      expect(on_device.read() == expected, "the right result on the device" + call);
      expect(on_stream.read() == expected, "the right result on a stream" + call);
    }
  }
}

void placement() {
  const Communicator comm = Communicator::from_environment();
  int current = -1;
  succeed(cudaGetDevice(&current));
  expect(current == 0, "the thread's device to be left alone");
  char bus[32] = {};
  succeed(cudaDeviceGetPCIBusId(bus, sizeof bus, comm.device().value()));
  std::printf("rank %d has device %d at %s\n", comm.rank(), *comm.device(), bus);
}

void chosen_device() {
  const int rank = Communicator::from_environment({.method = "shm"}).rank();
  expect(failure_of([] { Communicator::from_environment({.device = 1000}); }) == ErrorCode::invalid_argument,
         "no such device");
  expect(failure_of([] { Communicator::from_environment({.device = 0}); }) == ErrorCode::invalid_argument,
         "one device for two");
  expect(Communicator::from_environment({.device = 1 - rank}).device() == 1 - rank, "the chosen device");
  expect(Communicator::from_environment().device() == 1 - rank, "the thread to keep it");
  // As when a worker comes back, and another has taken its place.
  const Options options = {
      .method = Communicator::from_environment().method(), .plugin = plugin_in_use(), .device = 0};
  expect(Communicator(0, 1, Store::in_memory(), options).device() == 0, "the chosen device when alone");
  expect(Communicator::from_environment().device() == rank, "the later rank to move");
}

void streams() {
  Communicator comm = Communicator::from_environment();
  const DeviceStream stream(comm);
  const DeviceValues data(Values{0});
  OnStream calls = comm.on(stream);
  // The first call connects, and may wait for the GPU to do so.
  calls.all_reduce(data.buffer());
  data.write({1}, stream);
  calls.synchronize();

  Gate gate(stream);
  for (int call = 0; call < 3; ++call) calls.all_reduce(data.buffer());
  expect(cudaStreamQuery(stream) == cudaErrorNotReady, "the calls to return before they have run");
  gate.open();
  calls.synchronize();
  expect(data.read() == Values{comm.size() * comm.size() * comm.size()}, "three sums");

  expect(failure_of([&] { comm.on(cudaStreamPerThread).barrier(); }) == ErrorCode::unsupported, "a refusal");
  Values on_host{1};
  expect(failure_of([&] { calls.all_reduce(on_host); }) == ErrorCode::invalid_argument,
         "host buffers to be refused");
}

void default_stream() {
  Communicator comm = Communicator::from_environment();
  const DeviceStream stream(comm);
  const DeviceValues ones(Values{1});
  const DeviceValues data(Values{0});
  comm.all_reduce(data.buffer());
  Gate gate(nullptr);
  succeed(cudaMemcpyAsync(data.buffer().data(), ones.buffer().data(), 4, cudaMemcpyDefault, nullptr));
  Request request = comm.async().all_reduce(data.buffer());
  // Time for a call that does not wait to show it.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  gate.open();
  request.wait();
  expect(data.read() == Values{comm.size()}, "the call to follow the default stream");
}

void groups() {
  Communicator comm = Communicator::from_environment();
  const DeviceStream stream(comm);
  OnStream calls = comm.on(stream);
  const int before = (comm.rank() + comm.size() - 1) % comm.size();
  // More than is buffered, so that a send on its own would wait for ever.
  const DeviceValues sent(Values(1 << 20, comm.rank()));
  const DeviceValues received(Values(1 << 20, -1));
  const DeviceValues gathered(ramp(comm.size(), 10 * comm.rank()));
  calls.group([&] {
    calls.send(sent.buffer(), (comm.rank() + 1) % comm.size());
    calls.group([&] { calls.receive(received.buffer(), before); });
    Counts ones(comm.size(), 1);
    calls.all_gather_v(part(gathered.buffer(), comm.rank(), 1), gathered.buffer(), ones);
    ones.assign(ones.size(), 99);
  });
  calls.synchronize();
  expect(received.read() == Values(1 << 20, before), "the neighbour's message");
  expect(gathered.read().back() == 11 * (comm.size() - 1), "the counts to have been copied");

  const auto abandoned = [&] {
    calls.receive(received.buffer(), before);
    throw Error(ErrorCode::mismatch, "the program's own");
  };
  expect(failure_of([&] { calls.group(abandoned); }) == ErrorCode::mismatch, "the exception to pass");
  calls.barrier();
  calls.synchronize();
  expect(failure_of([&] { calls.group([&] { comm.barrier(); }); }) == ErrorCode::invalid_argument,
         "no other call in a group");
}

void graphs() {
  Communicator comm = Communicator::from_environment();
  // With a second communicator, calls outside a graph are chained by events that it must not capture.
  std::optional<Communicator> second = comm.split(0);
  const DeviceStream stream(comm);
  OnStream calls = comm.on(stream);
  const DeviceValues data(Values(comm.size(), 0));
  const auto step = [&] {
    calls.all_reduce(data.buffer());
    calls.all_to_all(data.buffer());
  };
  step();
  calls.synchronize();
  second->barrier();

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  succeed(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  step();
  succeed(cudaStreamEndCapture(stream, &graph));
  succeed(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
  for (int round = 1; round <= 3; ++round) {
    data.write(ramp(comm.size(), round), stream);
    succeed(cudaGraphLaunch(runnable, stream));
    calls.synchronize();
    expect(data.read() == Values(comm.size(), comm.size() * (round + comm.rank())),
           "each launch to make the calls");
  }
  succeed(cudaGraphExecDestroy(runnable));
  succeed(cudaGraphDestroy(graph));
}

void splits() {
  Communicator comm = Communicator::from_environment();
  std::optional<Communicator> rest = comm.split(comm.rank() == 0 ? -1 : 7, -comm.rank());
  expect(rest.has_value() == (comm.rank() != 0), "no communicator for a negative colour");
  if (rest) {
    expect(rest->rank() == comm.size() - 1 - comm.rank() && rest->device() == comm.device(),
           "the keys' order, and the same GPU");
    Values own{comm.rank()};
    rest->broadcast(own, 0);
    expect(own[0] == comm.size() - 1, "the last rank to be the first");
  }
  comm.barrier();
}

void registered_buffers() {
  Registration outliving;
  Communicator comm = Communicator::from_environment();
  const DeviceStream stream(comm);
  static const DeviceValues& data = *new DeviceValues(Values(1024, 1));
  outliving = comm.register_buffer(data.buffer());
  {
    const Registration again = comm.register_buffer(data.buffer());
    comm.all_reduce(data.buffer());
  }
  expect(data.read() == Values(1024, comm.size()), "the sum");
}

/// Asynchronous calls on several communicators, whose threads would otherwise launch in any order.
void launch_order() {
  std::deque<Communicator> comms;
  comms.push_back(Communicator::from_environment());
  for (int more = 0; more < 2; ++more) comms.push_back(comms.front().split(0).value());
  std::vector<Values> sums(30, Values(20000, 1));
  std::vector<Request> requests;
  for (std::size_t call = 0; call < sums.size(); ++call)
    requests.push_back(comms[call % 3].async().all_reduce(sums[call]));
  for (Request& request : requests) request.wait();
  for (const Values& sum : sums) expect(sum == Values(20000, comms.front().size()), "every sum");
}

void borrowing() {
  Communicator first = Communicator::from_environment();
  const DeviceStream stream(first);
  ncclUniqueId id{};
  if (first.rank() == 0) NCCL_FUNCTION(ncclGetUniqueId)(&id);
  first.broadcast(Buffer(&id, sizeof id, DataType::uint8), 0);
  ncclComm_t own = nullptr;
  expect(NCCL_FUNCTION(ncclCommInitRankConfig)(&own, first.size(), id, first.rank(), nullptr) == ncclSuccess,
         "NCCL to start");

  const Options options{.method = first.method(), .plugin = plugin_in_use()};
  expect(failure_of([&] { Communicator::borrow(ncclComm_t{}, options); }) == ErrorCode::invalid_argument,
         "null to be refused");
  const DeviceValues data(Values{1});
  {
    Registration outliving;
    Communicator comm = Communicator::borrow(own, options);
    expect(comm.rank() == first.rank() && comm.size() == first.size() && comm.device() == first.device(),
           "the same place");
    outliving = comm.register_buffer(data.buffer());
    comm.on(stream).all_reduce(data.buffer());
    comm.on(stream).synchronize();
    comm.split(0)->barrier();
  }
  Communicator::borrow(own, options).abort();

  void* const word = data.buffer().data();
  expect(NCCL_FUNCTION(ncclAllReduce)(word, word, 1, ncclInt32, ncclSum, own, stream) == ncclSuccess,
         "it to be ours still");
  succeed(cudaStreamSynchronize(stream));
  expect(data.read() == Values{first.size() * first.size()}, "both sums");
  NCCL_FUNCTION(ncclCommDestroy)(own);
}

/// Prints what this version and these GPUs refuse.
void refusals() {
  Communicator comm = Communicator::from_environment();
  std::vector<Float8E4M3> tiny(4);
  std::vector<Float8E4M3> gathered(4 * comm.size());
  failure_of([&] { comm.all_reduce(tiny); });
  comm.all_gather(tiny, gathered);
  std::vector<Float16> halves{{0x3c00}};
  failure_of([&] { comm.all_reduce(halves, Reduction().scaled(0.1)); });
  comm.all_reduce(halves, Reduction().scaled(1.0 / comm.size()));
  expect(halves[0].bits == 0x3c00, "a sum of halves to be one");
}

/// On one rank, where NCCL's own average and scaled sum have faults.
void alone() {
  Communicator comm = Communicator::from_environment();
  for (const std::size_t count : {1, 4096, 4097, 12289, 131073, 1000003}) {
    for (const Reduction& reduction : {Reduction(Op::average), Reduction().scaled(0.5)}) {
      const std::vector<float> in(count, 6);
      std::vector<float> out(count);
      comm.all_reduce(in, out, reduction);
      expect(out == std::vector<float>(count, static_cast<float>(6 * reduction.prescale)),
             "every one of " + std::to_string(count) + " elements to be written");
    }
  }
  std::vector<Float8E4M3> tiny{{0x38}};
  comm.all_reduce(tiny, Op::average);
  expect(tiny[0].bits == 0x38, "the average of one value to be that value");
}

}  // namespace

Scenarios working_scenarios() {
  return {{"collectives", collectives},
          {"alone", alone},
          {"placement", placement},
          {"chosen_device", chosen_device},
          {"streams", streams},
          {"default_stream", default_stream},
          {"groups", groups},
          {"graphs", graphs},
          {"splits", splits},
          {"registered_buffers", registered_buffers},
          {"launch_order", launch_order},
          {"borrowing", borrowing},
          {"refusals", refusals}};
}

}  // namespace lockstep::scenarios
