// For LD_PRELOAD: an MPI whose sums go wrong as real ones do when a rank dies. FAULTY_MPI="FAULT RANK N M"
// strikes that rank in its Nth sum of at least M elements.
//
//   absent              its values are left out of the sum, and every rank is told of success
//   partly              the same for the middle half of them
//   stale               the sum gets the values of its last call of that length instead
//   double              of two ranks, the sum gets rank 0's values twice
//   abort, crash, exit  the library ends the process
//   hang                the call never returns
//
// With SLOW_DISK, a rank's first fsync() takes 3 s.

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "mpi/mpi_api.hpp"

namespace {

struct Plan {
  Plan() {
    const char* text = std::getenv("FAULTY_MPI");
    if (text == nullptr || std::sscanf(text, "%7s %d %d %d", fault.data(), &rank, &calls_left, &least) != 4)
      std::abort();
  }
  std::array<char, 8> fault{};
  int rank = 0;
  int calls_left = 0;
  int least = 0;
};

void strike(const void* in, void* out, int count, MPI_Datatype type) {
  static std::mutex mutex;
  static Plan plan;
  static std::map<std::size_t, std::vector<char>> earlier;
  const std::scoped_lock lock(mutex);
  int rank = 0;
  int width = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Type_size(type, &width);
  if (count < plan.least) return;

  char* values = static_cast<char*>(in == MPI_IN_PLACE ? out : const_cast<void*>(in));
  const std::size_t bytes = static_cast<std::size_t>(count) * width;
  if (--plan.calls_left != 0) return earlier[bytes].assign(values, values + bytes);
  const std::string_view fault = plan.fault.data();
  if (fault == "double") PMPI_Bcast(values, count, type, 0, MPI_COMM_WORLD);
  if (rank != plan.rank) return;
  if (fault == "absent") std::fill_n(values, bytes, 0);
  if (fault == "partly") std::fill_n(values + bytes / 32 * 8, bytes / 16 * 8, 0);
  if (fault == "stale") std::ranges::copy(earlier.at(bytes), values);
  if (fault == "abort") std::abort();
  if (fault == "crash") std::raise(SIGSEGV);
  if (fault == "exit") std::exit(3);
  while (fault == "hang") pause();
}

}  // namespace

int fsync(int fd) {
  static std::atomic<bool> is_slow =
      std::getenv("SLOW_DISK") != nullptr && std::getenv("PMI_RANK") != nullptr;
  if (is_slow.exchange(false)) std::this_thread::sleep_for(std::chrono::seconds(3));
  return static_cast<int>(syscall(SYS_fsync, fd));
}

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm) {
  strike(sendbuf, recvbuf, count, datatype);
  return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Iallreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  strike(sendbuf, recvbuf, count, datatype);
  return PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}

int MPI_Reduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root,
               MPI_Comm comm) {
  strike(sendbuf, recvbuf, count, datatype);
  return PMPI_Reduce(sendbuf, recvbuf, count, datatype, op, root, comm);
}

int MPI_Reduce_scatter_block(const void* sendbuf, void* recvbuf, int recvcount, MPI_Datatype datatype,
                             MPI_Op op, MPI_Comm comm) {
  strike(sendbuf, recvbuf, recvcount, datatype);
  return PMPI_Reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm);
}
