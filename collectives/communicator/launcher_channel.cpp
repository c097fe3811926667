#include "collectives/communicator/launcher_channel.hpp"

#include <link.h>
#include <sys/stat.h>

#include "collectives/communicator/pmi.hpp"
#include "collectives/communicator/pmix.hpp"
#include "lib/fail.hpp"
#include "lib/os/machine.hpp"
#include "lib/text.hpp"

namespace lockstep::detail {
namespace {

std::int64_t number_in(const char* variable) {
  return to_integer(environment_variable(variable).value_or("")).value_or(-1);
}

// An outer launcher's variables pass through an inner one, so these two ask whose they are.

bool offers_pmix(const ForeignLaunch& launch) {
  return launch.suits_open_mpi && number_in("PMIX_RANK") == launch.rank;
}

bool offers_pmi(const ForeignLaunch& launch) {
  struct stat status {};
  return launch.suits_mpich && number_in("PMI_RANK") == launch.rank && number_in("PMI_SIZE") == launch.size &&
         fstat(static_cast<int>(number_in("PMI_FD")), &status) == 0 && S_ISSOCK(status.st_mode);
}

/// A launcher serves each rank once, so the program's own MPI_Init would fail after us, or we after it.
bool holds_an_mpi() {
  const auto is_mpi = [](dl_phdr_info* module, std::size_t /*size*/, void* /*unused*/) {
    const std::string_view path = module->dlpi_name;
    const std::string_view file = path.substr(path.rfind('/') + 1);
    return static_cast<int>(file.starts_with("libmpi.") || file.starts_with("libmpi_") ||
                            file.starts_with("libmpich"));
  };
  return dl_iterate_phdr(is_mpi, nullptr) != 0;
}

}  // namespace

bool has_launcher_channel(const ForeignLaunch& launch) {
  return (offers_pmix(launch) || offers_pmi(launch)) && !holds_an_mpi();
}

std::string broadcast_through(const ForeignLaunch& launch, const std::string& word,
                              const Deadline& deadline) {
  try {
    if (offers_pmix(launch)) return broadcast_over_pmix(launch, word, deadline);
    return broadcast_over_pmi(static_cast<int>(number_in("PMI_FD")), launch.rank, word, deadline);
  } catch (const Error& error) {
    fail(error.code(),
         "the {} ranks cannot meet through {}: {}. To do without it, set LOCKSTEP_STORE to rank 0's host and "
         "LOCKSTEP_TOKEN to a secret, on every rank",
         launch.size, launch.name, error.what());
  }
}

}  // namespace lockstep::detail
