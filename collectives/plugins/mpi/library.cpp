#include "library.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "ulfm.hpp"

namespace lockstep::plugins::mpi {
namespace {

// A symbol that only this ABI has, and its launcher's names: the unambiguous ones first, because where
// several MPIs are installed, plain mpirun may be another's.
#if defined(OPEN_MPI)
constexpr const char* abi_symbol = "ompi_mpi_comm_world";
constexpr std::array<const char*, 4> launchers = {"mpirun.openmpi", "mpirun", "mpiexec"};
#elif defined(MPICH_VERSION)
constexpr const char* abi_symbol = "MPIR_Dup_fn";
constexpr std::array<const char*, 4> launchers = {"mpiexec.hydra", "mpiexec", "srun"};
#else
constexpr const char* abi_symbol = "MPI_Init";
constexpr std::array<const char*, 4> launchers = {"mpiexec", "mpirun", "srun"};
#endif

std::string banner() {
  std::string text(std::size_t{1} << 16, '\0');  // Past the longest that any library writes.
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  text.resize(text.find_first_of(std::string_view("\n\0", 2)));
  return text;
}

std::string name_in(const std::string& text) {
  if (text.starts_with("Intel(R) MPI")) return "Intel MPI";
  for (const char* name : {"Open MPI", "MVAPICH", "CRAY MPICH", "MPICH"}) {
    if (text.find(name) != std::string::npos) return name;
  }
  return "MPI";
}

/// The first dotted number.
std::string version_in(const std::string& text) {
  constexpr const char* digits = "0123456789.";
  for (std::size_t at = text.find_first_of(digits); at != std::string::npos;) {
    const std::size_t end = text.find_first_not_of(digits, at);
    std::string number = text.substr(at, end - at);
    if (number.size() >= 3 && number.find('.') != std::string::npos) return number;
    at = text.find_first_of(digits, end);
  }
  return text;
}

/// An extension of Open MPI's and MPICH's, which answers only once MPI has started.
auto cuda_query() { return reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support")); }

}  // namespace

bool is_cuda_aware() { return cuda_query() != nullptr && cuda_query()() == 1; }

lockstep_status describe(lockstep_library* library, lockstep_error* error) {
  static const std::string name = name_in(banner());
  static const std::string version = version_in(banner());
  if (dlsym(RTLD_DEFAULT, abi_symbol) == nullptr) {
    return report(error, LOCKSTEP_UNSUPPORTED,
                  name + " " + version + " does not have the ABI that " LOCKSTEP_ENGINE " needs");
  }
  library->name = name.c_str();
  library->version = version.c_str();
  // A profiling tool replaces the MPI_ names, but never the PMPI_ ones.
  library->function = reinterpret_cast<void (*)()>(&PMPI_Init);
  library->launchers = launchers.data();
  library->takes_device_buffers = cuda_query() != nullptr ? 1 : 0;
  if (ulfm() != nullptr) library->recovery = LOCKSTEP_SHRINKS;
  return LOCKSTEP_OK;
}

bool library_is_at_least(const std::string& name, int major, int minor) {
  const std::string text = banner();
  const std::string version = version_in(text);
  char* rest = nullptr;
  const long first = std::strtol(version.c_str(), &rest, 10);
  const long second = *rest == '.' ? std::strtol(rest + 1, nullptr, 10) : 0;
  return name_in(text) == name && std::pair(first, second) >= std::pair<long, long>(major, minor);
}

}  // namespace lockstep::plugins::mpi
