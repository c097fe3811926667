#include "launch/hosts/host_gpus.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "collectives/communicator/pals.hpp"

namespace lockstep::launch {
namespace {

/// A made-up /sys, /proc and /dev, with eight GPUs on the bus.
class GpuCount : public testing::Test {
 protected:
  GpuCount() {
    forget_variables();
    for (int i = 0; i < 8; ++i) add_pci_device(fmt::format("gpu{}", i), "0x10de", "0x030200");
    add_pci_device("sound", "0x10de", "0x040300");
    add_pci_device("switch", "0x10de", "0x068000");
    add_pci_device("console", "0x1a03", "0x030000");
    put("proc/self/mounts", "udev /dev devtmpfs rw 0 0\n");
    put("dev/nvidiactl", "");
  }
  ~GpuCount() override {
    forget_variables();
    std::filesystem::remove_all(root_);
  }

  static void forget_variables() {
    for (const char* name : {"CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES", "SLURM_GPUS_ON_NODE"})
      unsetenv(name);
  }
  void put(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }
  void add_pci_device(const std::string& name, const std::string& vendor, const std::string& kind) const {
    put("sys/bus/pci/devices/" + name + "/vendor", vendor + "\n");
    put("sys/bus/pci/devices/" + name + "/class", kind + "\n");
  }
  int granted_with(const char* name, const char* value) const {
    setenv(name, value, 1);
    return count_gpus(root_).granted;
  }

  std::filesystem::path root_ = testing::TempDir() + fmt::format("gpu-count-{}", getpid());
};

TEST_F(GpuCount, AWholeHostShouldOfferAllThatItDoesNotPassOn) {
  EXPECT_EQ(count_gpus(root_).granted, 8);
  std::filesystem::create_symlink("../drivers/vfio-pci", root_ / "sys/bus/pci/devices/gpu0/driver");
  EXPECT_EQ(count_gpus(root_).granted, 7);
}

TEST_F(GpuCount, AContainerShouldOfferWhatItWasGivenOrAskedFor) {
  put("proc/self/mounts", "udev /dev devtmpfs rw 0 0\ntmpfs /dev tmpfs rw 0 0\n");
  EXPECT_EQ(count_gpus(root_).present, 8);
  EXPECT_EQ(granted_with("NVIDIA_VISIBLE_DEVICES", "void"), 0);
  EXPECT_EQ(granted_with("NVIDIA_VISIBLE_DEVICES", "all"), 1);
  for (const char* file : {"dev/nvidia3", "dev/nvidia5"}) put(file, "");
  EXPECT_EQ(count_gpus(root_).granted, 2);
}

TEST_F(GpuCount, AJobShouldOfferWhatItsVariablesName) {
  EXPECT_EQ(granted_with("SLURM_GPUS_ON_NODE", "4"), 4);
  EXPECT_EQ(granted_with("SLURM_GPUS_ON_NODE", "9"), 9);
  EXPECT_EQ(granted_with("CUDA_VISIBLE_DEVICES", "2,GPU-ab,-1,3"), 2);
  EXPECT_EQ(granted_with("CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b"), 1);
  for (const char* none : {"", "-1", "NoDevFiles"}) EXPECT_EQ(granted_with("CUDA_VISIBLE_DEVICES", none), 0);
  std::filesystem::remove_all(root_ / "sys");
  add_pci_device("instinct", "0x1002", "0x038000");
  EXPECT_EQ(granted_with("CUDA_VISIBLE_DEVICES", "0,1"), 0);
}

TEST_F(GpuCount, AHostThatLostAllOfSlurmsGpusIsAtFault) {
  std::filesystem::remove_all(root_ / "sys");
  add_pci_device("console", "0x1a03", "0x030000");
  EXPECT_EQ(granted_with("NVIDIA_VISIBLE_DEVICES", "all"), 0);
  EXPECT_EQ(granted_with("SLURM_GPUS_ON_NODE", "8"), 8);
  const std::vector<HostFailure> faults = find_gpu_faults({count_gpus(root_)}, false);
  ASSERT_EQ(faults.size(), 1U);
  EXPECT_EQ(faults[0].what, "was given 8 GPUs by Slurm, but its PCI bus has none");
}

std::string faulty(const std::vector<HostGpus>& hosts, bool all_need_gpus = true) {
  std::string names;
  for (const HostFailure& fault : find_gpu_faults(hosts, all_need_gpus)) names += fault.host;
  return names;
}

TEST(GpuFaults, AreUnusableGpusFewerGpusAndAMissingLibrary) {
  const HostGpus whole{"a", 8, 8, 8};
  EXPECT_EQ(faulty({whole, whole}), "");
  EXPECT_EQ(faulty({{"b", 8, 8, 7}}), "b");
  EXPECT_EQ(faulty({{"b", 8, 2, 0}}), "b");
  EXPECT_EQ(faulty({{"b", 7, 7, 7}, whole, {"c"}}), "bc");
  EXPECT_EQ(faulty({{"b", 7, 7, 7}, whole, {"c"}}, /*all_need_gpus=*/false), "b");
  EXPECT_EQ(faulty({whole, {"b", 8, 8, 8, "", {.available = true}}}), "a");
}

TEST(GpuFaults, AreNotTheSmallerSharesOfAJob) {
  EXPECT_EQ(faulty({{"a", 8, 3, 3}, {"b", 8, 2, 2}, {"c", 8, 0, 0}}), "");
}

RC_GTEST_PROP(Pals, ReadsNothingOutsideAnyFile, ()) {
  // Small numbers, so that many are offsets within the file.
  auto words = *rc::gen::container<std::vector<std::int64_t>>(
      *rc::gen::inRange(1, 60),
      rc::gen::weightedOneOf<std::int64_t>(
          {{9, rc::gen::inRange<std::int64_t>(0, 200)}, {1, rc::gen::arbitrary<std::int64_t>()}}));
  words[0] = 5;
  const auto found =
      detail::read_pals_application({reinterpret_cast<const char*>(words.data()), words.size() * 8});
  if (found) RC_ASSERT(found->ranks > 0 && found->hosts > 0 && found->first_host.size() <= 64);
}

}  // namespace
}  // namespace lockstep::launch
