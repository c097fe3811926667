// What a program on GPUs meets when ranks fail. Each ends by freeing device memory, which would wait for ever
// for a kernel that was left running.

#include <unistd.h>

#include <csignal>

#include "lib/names.hpp"
#include "tests/double/scenarios/support.hpp"

namespace lockstep::scenarios {
namespace {

/// Prints the error that this rank meets. No rank leaves before all have met theirs.
void report_failure(const std::function<void()>& action) {
  Communicator ours = Communicator::from_environment({.method = "shm", .timeout = std::chrono::seconds(100)});
  ours.barrier();
  try {
    action();
    std::printf("rank %d: no error\n", ours.rank());
  } catch (const Error& error) {
    std::printf("rank %d: %s: %s\n", ours.rank(), std::string(name_of(error.code())).c_str(), error.what());
  }
  ours.barrier();
}

void sum_twice(void (*sum)(Communicator&, cudaStream_t, Buffer)) {
  report_failure([sum] {
    Communicator comm = Communicator::from_environment();
    const DeviceStream stream(comm);
    const DeviceValues data(Values{1});
    for (int call = 0; call < 2; ++call) sum(comm, stream, data.buffer());
  });
}

void blocking_calls() {
  sum_twice([](Communicator& comm, cudaStream_t, Buffer data) { comm.all_reduce(data); });
}

void asynchronous_calls() {
  sum_twice([](Communicator& comm, cudaStream_t, Buffer data) { comm.async().all_reduce(data).wait(); });
}

void stream_calls() {
  sum_twice([](Communicator& comm, cudaStream_t stream, Buffer data) {
    comm.on(stream).all_reduce(data);
    comm.on(stream).synchronize();
  });
}

void absent_rank() {
  const int rank =
      Communicator::from_environment({.method = "shm", .timeout = std::chrono::seconds(100)}).rank();
  if (rank == 0)
    expect(failure_of([] { Communicator::from_environment(); }) == ErrorCode::timeout, "a timeout");
}

/// Rank 1 never makes the call that rank 0 waits in.
void abort_from_another_thread() {
  std::optional<Communicator> comm;
  report_failure([&] {
    comm = Communicator::from_environment();
    const DeviceStream stream(*comm);
    const DeviceValues data(Values{1});
    comm->all_reduce(data.buffer());
    if (comm->rank() != 0) return;
    comm->on(stream).all_reduce(data.buffer());
    const std::jthread other([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      comm->abort();
    });
    comm->on(stream).synchronize();
  });
}

/// The stream ends as soon as the call has thrown.
void abort_in_launch() {
  Communicator comm = Communicator::from_environment();
  const std::jthread other([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    comm.abort();
  });
  const DeviceStream stream(comm);
  const auto launch_for_ever = [&] {
    while (true) comm.on(stream).barrier();
  };
  expect(failure_of(launch_for_ever) == ErrorCode::aborted, "the abort");
}

void death() {
  Communicator comm = Communicator::from_environment();
  Communicator ours = Communicator::from_environment({.method = "shm"});
  comm.barrier();
  ours.barrier();
  if (comm.rank() == 1) {
    std::puts("played");
    std::fflush(stdout);
    _exit(0);
  }
  expect(failure_of([&] { comm.barrier(); }) == ErrorCode::peer_lost, "the peer to be missed");
}

/// Rank 1 of the first generation is killed in step 3, while the others wait for it in a split communicator.
void elastic() {
  ElasticGroup group = ElasticGroup::from_environment();
  std::int32_t steps = 0;
  std::optional<int> first_device;
  int ranks = 0;
  group.add_object("steps", steps);
  group.run([&](Communicator& comm) {
    expect(comm.device() == first_device.value_or(*comm.device()), "a worker to keep its GPU");
    first_device = comm.device();
    ranks = comm.size();
    const DeviceStream stream(comm);
    const DeviceValues data(Values{0});
    Communicator part = comm.split(0).value();
    for (; steps < 6; ++steps, group.commit()) {
      if (group.generation() == 1 && comm.rank() == 1 && steps == 3) raise(SIGKILL);
      data.write({1}, stream);
      part.on(stream).all_reduce(data.buffer());
      comm.on(stream).all_reduce(data.buffer());
      part.on(stream).synchronize();
      expect(data.read() == Values{ranks * ranks}, "the sums");
    }
  });
  std::printf("%d steps, on device %d of %d ranks\n", steps, first_device.value_or(-1), ranks);
}

}  // namespace

Scenarios failing_scenarios() {
  return {{"blocking_calls", blocking_calls},
          {"asynchronous_calls", asynchronous_calls},
          {"stream_calls", stream_calls},
          {"absent_rank", absent_rank},
          {"abort", abort_from_another_thread},
          {"abort_in_launch", abort_in_launch},
          {"death", death},
          {"elastic", elastic}};
}

}  // namespace lockstep::scenarios
