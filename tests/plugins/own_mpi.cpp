// A program that is linked to an MPI, and starts and ends it itself.

#include <array>
#include <vector>

#include "lib/os/machine.hpp"
#include "mpi/mpi_api.hpp"
#include "scenario.hpp"

namespace lockstep::scenarios {
namespace {

Options options() { return {.method = environment_variable("LOCKSTEP_METHOD").value_or("")}; }

void borrows_its_communicator() {
  expect(failure_of([] { Communicator::borrow(MPI_COMM_WORLD, options()); }) == ErrorCode::invalid_argument,
         "a refusal before MPI_Init");
  MPI_Init(nullptr, nullptr);
  expect(failure_of([] { Communicator::borrow(MPI_COMM_NULL, options()); }) == ErrorCode::invalid_argument,
         "a refusal of MPI_COMM_NULL");
  expect(failure_of([] { Communicator::borrow('x', options()); }) == ErrorCode::invalid_argument,
         "a refusal of another kind of handle");

  // Ranks 0 and 2 form one group, in reverse; rank 1 is alone.
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  {
    Communicator comm = Communicator::borrow(half, options());
    expect(comm.rank() == (rank == 0 ? 1 : 0), "the rank that MPI gave");
    std::array data = {100 + rank};
    comm.all_reduce(data);
    expect(data[0] == (rank == 1 ? 101 : 202), "the sum over the borrowed ranks alone");
    // Open MPI would saturate the sum, and MPICH take the large value for a negative one.
    std::vector<std::uint16_t> sums(100, 40000);
    comm.all_reduce(sums);
    std::array<std::uint16_t, 1> largest{rank == 0 ? std::uint16_t{1} : std::uint16_t{40000}};
    comm.all_reduce(largest, Op::max);
    expect(sums[0] == (rank == 1 ? 40000 : 14464) && largest[0] == 40000, "known bugs to be worked round");
    expect(comm.split(0)->size() == comm.size(), "a split with no store");
    expect(failure_of([&] { comm.async().all_reduce(data).wait(); }) == ErrorCode::unsupported,
           "no asynchronous call without MPI_THREAD_MULTIPLE");
  }
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(half, &handler);
  expect(handler == MPI_ERRORS_ARE_FATAL, "the caller's error handler, untouched");
  MPI_Barrier(half);
  MPI_Comm_free(&half);
  MPI_Finalize();
}

void keeps_mpi_apart_from_a_communicator() {
  MPI_Init(nullptr, nullptr);
  Communicator::from_environment().barrier();
  int finalized = 0;
  MPI_Finalized(&finalized);
  expect(finalized == 0, "MPI to outlive a communicator");

  Communicator comm = Communicator::from_environment();
  std::array ours = {1};
  std::array theirs = {2};
  MPI_Request request = MPI_REQUEST_NULL;
  if (comm.rank() == 0) {
    comm.send(ours, 1);
    MPI_Send(theirs.data(), 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  } else {
    ours = theirs = {0};
    MPI_Irecv(theirs.data(), 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    comm.receive(ours, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  expect(ours[0] == 1 && theirs[0] == 2, "each message to reach its own receive");
  MPI_Finalize();  // Before the communicator ends.
}

}  // namespace
}  // namespace lockstep::scenarios

int main(int argc, char** argv) {
  using namespace lockstep::scenarios;
  return play({{"borrow", borrows_its_communicator}, {"apart", keeps_mpi_apart_from_a_communicator}}, argc,
              argv);
}
