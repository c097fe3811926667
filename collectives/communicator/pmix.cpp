#include "collectives/communicator/pmix.hpp"

#include <dlfcn.h>

#include <array>

#include "collectives/engines/plugin/child.hpp"
#include "collectives/engines/plugin/vendor.hpp"
#include "lib/fail.hpp"
#include "lib/json_object.hpp"
#include "lib/text.hpp"

namespace lockstep::detail {
namespace {

// The little that we need of PMIx's stable binary interface. So building takes no header of it.
struct PmixProcess {
  std::array<char, 256> job{};
  std::uint32_t rank = 0;
};
struct PmixValue {
  std::uint16_t type = 0;
  union {
    std::array<void*, 3> room{};
    bool flag;
    const char* text;
  };
};
struct PmixOption {
  std::array<char, 512> key{};
  std::uint32_t directives = 0;
  PmixValue value;
};
constexpr std::uint16_t pmix_flag = 1;
constexpr std::uint16_t pmix_text = 3;
constexpr std::uint8_t pmix_for_all_hosts = 3;

void* loaded_symbol(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  if (found == nullptr) fail(ErrorCode::unsupported, "it has no {}", name);
  return found;
}

/// Calls a function of a loaded library. The arguments must have exactly the types that it takes.
template <class... Arguments>
void call_loaded(ErrorCode on_failure, const char* name, Arguments... arguments) {
  const int status = reinterpret_cast<int (*)(Arguments...)>(loaded_symbol(name))(arguments...);
  if (status != 0) fail(on_failure, "{} failed with status {}", name, status);
}

// Each of these two throws `unsupported` only if it has not yet taken part, so that the other may be tried.

std::string through_libpmix(const ForeignLaunch& launch, const std::string& word) {
  if (dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL) == nullptr)
    fail(ErrorCode::unsupported, "{}", dlerror());
  constexpr const char* key = "lockstep-store";
  constexpr std::size_t none = 0;
  PmixProcess process;
  call_loaded(ErrorCode::unsupported, "PMIx_Init", &process, nullptr, none);
  if (launch.rank == 0) {
    PmixValue value{.type = pmix_text};
    value.text = word.c_str();
    call_loaded(ErrorCode::aborted, "PMIx_Put", pmix_for_all_hosts, key, &value);
  }
  call_loaded(ErrorCode::aborted, "PMIx_Commit");
  // This copies the word to every host, so rank 0 need not stay until all have read it.
  PmixOption collect{.key = {"pmix.collect"}, .value = {.type = pmix_flag}};
  collect.value.flag = true;
  call_loaded(ErrorCode::aborted, "PMIx_Fence", nullptr, none, &collect, std::size_t{1});
  std::string received = word;
  if (launch.rank != 0) {
    PmixValue* value = nullptr;
    process.rank = 0;
    call_loaded(ErrorCode::aborted, "PMIx_Get", &process, key, nullptr, none, &value);
    if (value == nullptr || value->type != pmix_text) fail(ErrorCode::aborted, "PMIx_Get gave no text");
    received = value->text;
  }
  call_loaded(ErrorCode::aborted, "PMIx_Finalize", nullptr, none);
  return received;
}

std::string through_open_mpi(const ForeignLaunch& launch, const std::string& word) {
  load_vendor_library(*find_engine("mpi"), "");
  void* const world = loaded_symbol("ompi_mpi_comm_world");
  void* const byte = loaded_symbol("ompi_mpi_byte");
  call_loaded(ErrorCode::aborted, "MPI_Init", nullptr, nullptr);
  int size = 0;
  call_loaded(ErrorCode::aborted, "MPI_Comm_size", world, &size);
  if (size != launch.size) fail(ErrorCode::aborted, "it sees a world of {}", size);
  std::array<char, 1024> text{};
  word.copy(text.data(), text.size() - 1);
  call_loaded(ErrorCode::aborted, "MPI_Bcast", text.data(), static_cast<int>(text.size() - 1), byte, 0,
              world);
  call_loaded(ErrorCode::aborted, "MPI_Finalize");
  return text.data();
}

}  // namespace

std::string broadcast_over_pmix(const ForeignLaunch& launch, const std::string& word,
                                const Deadline& deadline) {
  std::vector<std::string> reasons;
  for (const auto& way : {std::pair("libpmix", &through_libpmix), std::pair("Open MPI", &through_open_mpi)}) {
    const auto attempt = [&] {
      try {
        return JsonObject().set("word", way.second(launch, word)).json();
      } catch (const Error& error) {
        const bool took_part = error.code() != ErrorCode::unsupported;
        return JsonObject().set("reason", error.what()).set("took_part", took_part).json();
      }
    };
    JsonObject answer;
    try {
      answer = JsonObject::parse(ask_child(attempt, deadline));
    } catch (const Error& error) {
      if (deadline.passed())
        fail(ErrorCode::timeout, "not all came to {} within {:g} s", way.first, deadline.seconds());
      answer.set("reason", error.what()).set("took_part", false);
    }
    if (answer.has("word")) return answer.text("word");
    reasons.push_back(fmt::format("{}: {}", way.first, answer.text("reason")));
    if (answer.flag("took_part")) break;
  }
  fail(ErrorCode::aborted, "{}", lockstep::join(reasons, "; "));
}

}  // namespace lockstep::detail
