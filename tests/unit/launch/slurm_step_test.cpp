#include "launch/hosts/slurm_step.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <set>

#include "lib/fail.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

std::string job_record(std::string_view heading, std::string_view nodes, std::string_view request) {
  return fmt::format("{} JobName=a JobId=7\n   NumNodes=2 NumCPUs=4\n   JOB_GRES=gpu:9\n     {}\n   {}\n\n",
                     heading, nodes, request);
}

TEST(SlurmStep, AsksForEachNodesGpusUnlessTheJobAskedByTheNode) {
  const std::string nodes =
      "Nodes=a[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:a100:2(IDX:0,2),nic:1(IDX:0),gpu:v100(IDX:4-5)\n"
      "     Nodes=b CPU_IDs=0 Mem=0 GRES=gpu(IDX:3)\n     Nodes=c CPU_IDs=0 Mem=0 GRES=";
  const FlagsByNode all{
      {"a1", {"--gpus=4"}}, {"a2", {"--gpus=4"}}, {"b", {"--gpus=1"}}, {"c", {"--gres=none"}}};
  for (const char* request : {"TresPerTask=gres:gpu:1", "TresPerTask=cpu=2,gres/gpu=1",
                              "TresPerJob=gres/gpu:a100:9", "TresPerSocket=gpu:1", "NtasksPerTRES:2"}) {
    EXPECT_EQ(gpu_flags_in(job_record("JobId=7", nodes, request), "7"), all) << request;
  }
  for (const char* request :
       {"TresPerNode=gres:gpu:2", "TresPerTask=cpu:2", "NtasksPerTRES:0", "Comment=TresPerJob=gpu:1"})
    EXPECT_TRUE(gpu_flags_in(job_record("JobId=7", nodes, request), "7").empty()) << request;
}

TEST(SlurmStep, KeepsOtherResourcesAndAsksForNoMoreThanTheJobDid) {
  const std::string text = job_record("JobId=7", "Nodes=a CPU_IDs=0 Mem=0 GRES=gpu:8(IDX:0-7)",
                                      "TresPerJob=gres:gpu:2\n   TresPerNode=gres:nic:1");
  EXPECT_EQ(gpu_flags_in(text, "7"), (FlagsByNode{{"a", {"--gpus=2", "--gres=nic:1"}}}));
}

TEST(SlurmStep, ReadsEveryComponentAndNoOtherJob) {
  const std::string text =
      job_record("JobId=7 HetJobId=7", "Nodes=a GRES=gpu:1(IDX:0)", "TresPerTask=gpu:1") +
      job_record("JobId=8 HetJobId=7", "Nodes=b GRES=gpu:2(IDX:0-1)", "TresPerTask=gpu:1") +
      job_record("JobId=9 ArrayJobId=7", "Nodes=a GRES=gpu:3(IDX:1-3)", "TresPerTask=gpu:1");
  EXPECT_EQ(gpu_flags_in(text, "7"), (FlagsByNode{{"a", {"--gpus=1"}}, {"b", {"--gpus=2"}}}));
  EXPECT_THROW(gpu_flags_in("slurm_load_jobs error: Invalid job id specified\n", "7"), Error);
}

RC_GTEST_PROP(SlurmStep, CountsAnySetOfGpus, (const std::set<std::uint8_t>& indices)) {
  RC_PRE(!indices.empty());
  std::vector<std::string> numbers;
  numbers.reserve(indices.size());
  for (const int index : indices) numbers.push_back(std::to_string(index));
  const std::string nodes = fmt::format("Nodes=a GRES=bandwidth:4,gpu(IDX:{})", join(numbers, ","));
  RC_ASSERT(gpu_flags_in(job_record("JobId=7", nodes, "TresPerTask=gpu:1"), "7").at("a").front() ==
            fmt::format("--gpus={}", indices.size()));
}

RC_GTEST_PROP(SlurmStep, MakesFlagsOfAnyTextOrRefusesIt,
              (const std::string& nodes, const std::string& resources)) {
  const std::string line = fmt::format("Nodes=a{} GRES=gpu(IDX:{}", nodes, resources);
  FlagsByNode found;
  try {
    found = gpu_flags_in(job_record("JobId=7", line, "TresPerJob=gpu:" + resources), "7");
  } catch (const Error& error) {
    RC_ASSERT(error.code() == ErrorCode::invalid_argument);
  }
  for (const auto& entry : found) RC_ASSERT(entry.second.front().starts_with("--g"));
}

}  // namespace
}  // namespace lockstep::launch
