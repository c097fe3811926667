// For the tests of other launchers: a user's program that says which world it finds itself in.
// `foreign_rank [VALUE [SCENARIO]]` sums VALUE over the ranks.
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <vector>

#include <lockstep/lockstep.hpp>

namespace {

using namespace lockstep;

int sum_of(Communicator& comm, int value) {
  std::vector<int> data(10'000, value);
  comm.all_reduce(data);
  return data.back();
}

void print_sum(Communicator& comm, int value) {
  const int sum = sum_of(comm, value);
  std::printf("rank %d of %d on %s: sum %d\n", comm.rank(), comm.size(), comm.method().c_str(), sum);
  std::fflush(stdout);
}

void run_scenario(int value, const std::string& scenario) {
  Communicator comm = Communicator::from_environment();
  if (scenario == "again") {
    Communicator beside = Communicator::from_environment({.method = "tcp"});
    print_sum(beside, value);
    comm = Communicator::from_environment();
  }
  if (scenario == "without_first") {
    // Rank 0, and its store, would be gone by the time that the others split again.
    auto rest = comm.split(comm.rank() == 0 ? -1 : 0, 0);
    if (!rest) return;
    usleep(300'000);
    auto again = rest->split(0, 0);
    if (again) print_sum(*again, value);
    return;
  }
  print_sum(comm, value);
  if (scenario == "hold") {
    for (int left = 10'000; left > 0 && !std::filesystem::exists("release"); --left) usleep(10'000);
  }
}

}  // namespace

int main(int count, char** words) {
  try {
    run_scenario(count > 1 ? std::stoi(words[1]) : 1, count > 2 ? words[2] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
