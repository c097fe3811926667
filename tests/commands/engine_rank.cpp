// A rank for test_faults.py, which starts each one itself so that no launcher ends the survivors.
#include <poll.h>
#include <sys/resource.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

#include <lockstep/lockstep.hpp>

#include "lib/deadline.hpp"
#include "lib/names.hpp"
#include "lib/results/record.hpp"

namespace {

using lockstep::Communicator;
using lockstep::JsonObject;
using lockstep::Record;

std::atomic<long> allocations = 0;

void print(const JsonObject& record) {
  std::puts(record.json().c_str());
  std::fflush(stdout);
}

void exercise(Communicator& comm, std::vector<float>& data, std::vector<float>& spare) {
  const lockstep::Buffer block(spare.data(), data.size() / static_cast<std::size_t>(comm.size()));
  comm.all_reduce(data);
  comm.all_reduce(data, lockstep::Reduction().compressed(lockstep::Compression::bfloat16));
  comm.reduce_scatter(data, block);
  comm.all_gather(block, data);
  comm.all_to_all(data);
  comm.broadcast(data, 0);
  comm.reduce(data, 0);
  comm.send_receive(data, (comm.rank() + 1) % comm.size(), spare,
                    (comm.rank() + comm.size() - 1) % comm.size());
  comm.barrier();
}

long peak_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

void measure_cost(Communicator& comm) {
  std::vector<float> data(std::size_t{12} << 20);
  std::vector<float> spare(data.size());
  const long before = peak_kib();
  exercise(comm, data, spare);
  const long extra = peak_kib() - before;

  data.resize(1200);
  spare.resize(data.size());
  exercise(comm, data, spare);
  const long earlier = allocations;
  for (int i = 0; i < 20; ++i) exercise(comm, data, spare);
  const long made = allocations - earlier;
  print(JsonObject().set("extra_kib", extra).set("allocations", made).set("counted_at_all", earlier > 0));
}

/// Sums until it fails, or until rank 0 reads a line from its input.
void sum_on(Communicator& comm) {
  std::vector<int> data(50'000);
  print(Record("ready"));
  while (true) {
    pollfd input{0, POLLIN, 0};
    std::fill(data.begin(), data.end(), 1);
    data.back() = comm.rank() == 0 ? poll(&input, 1, 0) : 0;
    comm.all_reduce(data);
    if (data.front() != comm.size()) std::abort();
    if (data.back() != 0) return print(Record("finished"));
  }
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int main(int count, char** words) {
  const std::string_view task = count > 1 ? words[1] : "";
  try {
    if (task == "store") {
      const auto store = lockstep::Store::serve("127.0.0.1:0", "token");
      print(JsonObject().set("address", store->address()));
      return std::getchar() == EOF ? 0 : 1;
    }
    Communicator comm = Communicator::from_environment();
    task == "cost" ? measure_cost(comm) : sum_on(comm);
    return 0;
  } catch (const lockstep::Error& error) {
    print(Record("error")
              .set("code", name_of(error.code()))
              .set("peer", error.peer())
              .set("message", error.what())
              .set("at", lockstep::Seconds(lockstep::Clock::now().time_since_epoch()).count()));
    return 1;
  }
}
