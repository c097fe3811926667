#include "tests/double/cuda/devices.hpp"

#include <cstdlib>
#include <sstream>
#include <vector>

#include "tests/double/script.hpp"

namespace lockstep::doubles {
namespace {

/// The host's numbers of the GPUs that the process sees.
struct Visible {
  Visible() {
    const int installed = std::stoi(variable("LOCKSTEP_DOUBLE_GPUS", "8"));
    if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) {
      for (int number = 0; number < installed; ++number) numbers.push_back(number);
    }
    std::istringstream list(variable("CUDA_VISIBLE_DEVICES"));
    for (int number = 0; list >> number && number >= 0 && number < installed; list.ignore())
      numbers.push_back(number);
  }

  std::vector<int> numbers;
};

}  // namespace

int device_count() { return static_cast<int>(never_destroyed<Visible>().numbers.size()); }

int physical(int ordinal) {
  require(ordinal >= 0 && ordinal < device_count(), "a device must be a visible one");
  return never_destroyed<Visible>().numbers[ordinal];
}

std::string bus_id(int ordinal) { return "0000:" + std::to_string(10 + physical(ordinal)) + ":00.0"; }

int capability() { return std::stoi(variable("LOCKSTEP_DOUBLE_CAPABILITY", "90")); }

int& current_device() {
  thread_local int device = -1;
  return device;
}

int required_device() {
  require(current_device() >= 0, "the thread must have a context");
  return current_device();
}

}  // namespace lockstep::doubles
