#include "ulfm.hpp"

#include <dlfcn.h>

#include <chrono>

#include "library.hpp"
#include "session.hpp"

namespace lockstep::plugins::mpi {

const Ulfm* ulfm() {
  // By name, because the header may be of a version that has none.
  static const Ulfm functions{
      reinterpret_cast<decltype(Ulfm::revoke)>(dlsym(RTLD_DEFAULT, "MPIX_Comm_revoke")),
      reinterpret_cast<decltype(Ulfm::shrink)>(dlsym(RTLD_DEFAULT, "MPIX_Comm_shrink"))};
  // MPICH has the same names, but only Open MPI's launcher is started so as to outlive a rank.
  static const bool works =
      functions.revoke != nullptr && functions.shrink != nullptr && library_is_at_least("Open MPI", 5, 0);
  return works ? &functions : nullptr;
}

bool ulfm_is_on() {
  const std::string value = environment_value("OMPI_MCA_mpi_ft_enable");
  return ulfm() != nullptr && (value == "1" || value == "true");
}

void ProgressThread::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    for (int found = 0; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      const std::scoped_lock lock(mutex_);
      if (mpi_is_running()) MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    }
  });
}

}  // namespace lockstep::plugins::mpi
