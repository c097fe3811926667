// Lines written from the format strings in NCCL's source, from 2.18 on, and not by our double.
#include <gtest/gtest.h>

#include <vector>

#include "collectives/plugins/nccl/log_lines.hpp"

namespace lockstep::plugins::nccl {
namespace {

using Lines = std::vector<std::string>;

std::string info(const std::string& message) { return "gpu-07:4021:4077 [3] NCCL INFO " + message + "\n"; }

TEST(NcclLog, AChoiceIsReadByItsNumbers) {
  EXPECT_EQ(algorithm_in(info("1048576 Bytes -> Algo 1 proto 2 time 41.283333")), "Ring/Simple");
  EXPECT_EQ(algorithm_in(info("AllGather: 36 Bytes -> Algo 6 proto 0 time 7.300000")), "PAT/LL");
  EXPECT_EQ(algorithm_in(info("4 Bytes -> Algo -1 proto 9 time 0")), "");
  EXPECT_EQ(algorithm_in(info("AllReduce: 4 Bytes -> Algo TREE proto LL channel{Lo..Hi}={0..0}")), "");
}

TEST(NcclLog, EveryFormOfAConnectionNamesItsTransport) {
  const std::vector<std::pair<const char*, const char*>> cases{
      // transport/p2p.cc. Older versions give a GPU's bus id in the brackets, and newer ones its index.
      {"Channel 00/0 : 3[4b000] -> 4[a1000] via P2P/IPC/read", "P2P"},
      {"Channel 07/1 : 3[3] -> 4[4] via P2P/direct pointer/read", "P2P"},
      {"Channel 00/0 : 3[3] -> 4[4] via P2P/CUMEM/CE", "P2P"},
      {"Channel 08/1 : 3[3] -> 5[5] via P2P/indirect/1[1]", "P2P"},
      // transport/shm.cc gives no index of the connection.
      {"Channel 01 : 3[4b000] -> 4[a1000] via SHM/direct/direct", "SHM"},
      {"Channel 01 : 3[3] -> 4[4] via SHM/CE/direct", "SHM"},
      {"Channel 01 : 3[3] -> 4[4] via SHM/direct", "SHM"},
      // transport/net.cc. A rank in parentheses is a proxy, and a plug-in chooses its own name.
      {"Channel 00/0 : 3[3] -> 11[3] [send] via NET/Socket/0", "NET/Socket"},
      {"Channel 00/0 : 11[4b000] -> 3[4b000] [receive] via NET/IB/2/GDRDMA", "NET/IB"},
      {"Channel 04/1 : 3[3] -> 12[4] [send] via NET/IB/4(4)/GDRDMA/Shared", "NET/IB"},
      {"Channel 00/0 : 3[3] -> 11[3] [send] via NET/IB/0/GDRDMA(PCI)", "NET/IB"},
      {"Channel 00/0 : 3[3] -> 11[3] [send] via NET/AWS Libfabric/1/GDRDMA", "NET/AWS Libfabric"},
      // transport/coll_net.cc
      {"CollNet 02/1 : 3 [send] via COLLNET/SHARP/3/GDRDMA", "COLLNET"},
      // transport/nvls.cc
      {"NVLS comm 0x55d0c8 headRank 3 nHeads 8 buffSize 4194304 memSize 2097152 nvlsPerRankSize 201326592 "
       "nvlsTotalSize 1610612736",
       "NVLS"},
      {"NVLS comm 0x55d0c8 headRank 3 nHeads 8 nvlsRanks 8 buffSize 1048576 nvlsPerRankSize 33554432 "
       "nvlsTotalSize 268435456",
       "NVLS"}};
  for (const auto& [message, transport] : cases) {
    EXPECT_EQ(transport_in(info(message)), transport) << message;
    EXPECT_EQ(transport_in("[2026-01-02 03:04:05] " + info(message)), transport) << message;
  }
}

TEST(NcclLog, WhatIsOnlyAvailableIsNoTransport) {
  for (const char* message :
       {"Using network IB", "NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:10.0.0.7<0>",
        "NVLS multicast support is available on dev 3", "NVLS multicast support is not available on dev 3",
        "12 coll channels, 12 collnet channels, 0 nvls channels, 16 p2p channels",
        "NCCL_P2P_DISABLE set by environment to 1", "Connected all rings"}) {
    EXPECT_EQ(transport_in(info(message)), "") << message;
  }
}

TEST(NcclLog, TheUserSeesTheLevelsThatTheyAskedFor) {
  // debug.cc. Newer versions put the time before a warning and its function after the file, and have ATTN.
  const std::string version = info("NCCL version 2.28.9+cuda13.0");
  const std::string warning = "gpu-07:4021:4077 [3] init.cc:912 NCCL WARN a warning\n";
  const std::string dated =
      "[2026-01-02 03:04:05] gpu-07:4021:4077 [3] init.cc:9 (commAlloc) NCCL WARN one of\n";
  const std::string rest = "two lines\n";
  const std::string notice =
      "[2026-01-02 03:04:05] gpu-07:4021:4077 [3] init.cc:9 (commAlloc) NCCL ATTN a notice\n";
  const Lines log{version, "\n", warning, info("a table of"), "several lines\n",
                  dated,   rest, notice,  info("the end")};

  const auto shown = [&](const char* level, const char* added_levels = "") {
    LogFilter filter(level, added_levels);
    Lines lines;
    for (const std::string& line : log) {
      if (filter.shows(line)) lines.push_back(line);
    }
    return lines;
  };
  EXPECT_EQ(shown(""), Lines{});
  EXPECT_EQ(shown("loud"), Lines{});
  EXPECT_EQ(shown("VERSION"), Lines{version});
  EXPECT_EQ(shown("warn"), (Lines{version, warning, dated, rest}));
  EXPECT_EQ(shown("ATTN"), (Lines{version, warning, dated, rest, notice}));
  EXPECT_EQ(shown("", "attn,WARN"), (Lines{warning, dated, rest, notice}));
  for (const char* level : {"INFO", "ABORT", "TRACE"}) EXPECT_EQ(shown(level), log) << level;
  EXPECT_EQ(shown("WARN", "ALL"), log);
}

}  // namespace
}  // namespace lockstep::plugins::nccl
