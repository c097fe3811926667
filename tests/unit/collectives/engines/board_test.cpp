// What is particular to plain "shm": areas that change hands, and reading the root's input directly.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <random>

#include "collectives/engines/native/choice.hpp"
#include "collectives/engines/ranks.hpp"

namespace lockstep::testing {
namespace {

/// Calls follow each other at once, so a fast rank writes its next round while a slow one reads the last.
TEST(Board, KeepsCallsApartInAnyOrder) {
  struct Step {
    unsigned kind;
    Values in, out;
  };
  for (const int ranks : {2, 3}) {
    on_ranks({"shm", ranks}, [ranks](Communicator& comm) {
      constexpr std::array<std::size_t, 4> counts{6, 1200, 4002, 30'000};
      std::mt19937 same_on_all(ranks);
      std::vector<Step> steps;
      for (int step = 0; step < 300; ++step) {
        const std::size_t count = counts.at(same_on_all() % counts.size());
        steps.push_back({static_cast<unsigned>(same_on_all() % 4), Values(count, 1000 * step + comm.rank()),
                         Values(count)});
      }
      for (auto& [kind, in, out] : steps) {
        if (kind == 0) comm.all_to_all(in, out);
        if (kind == 1) comm.broadcast(in, out, 1);
        if (kind >= 2) comm.all_reduce(in, out);
      }
      for (const auto& [kind, in, out] : steps) {
        const std::uint32_t base = in[0] - comm.rank();
        Values expected(in.size(), kind == 1 ? base + 1 : base * ranks + ranks * (ranks - 1) / 2);
        for (std::size_t i = 0; kind == 0 && i < in.size(); ++i) expected[i] = base + i * ranks / in.size();
        ASSERT_TRUE(out == expected) << "step " << base / 1000;
      }
    });
  }
}

/// As a container does, but for this thread alone.
void forbid_reading_peers() {
  std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{rules.size(), rules.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
  ASSERT_EQ(process_vm_readv(getpid(), nullptr, 0, nullptr, 0, 0), -1);
}

TEST(Board, BroadcastsWhenTheKernelRefusesOneRankItsRead) {
  constexpr std::size_t count = 40'001;
  const Call call{.collective = Collective::broadcast, .type = DataType::uint32, .count = count};
  ASSERT_EQ(Chooser("shm", 3).choose(call).name(), "board_reads");
  on_ranks({.method = "shm"}, [](Communicator& comm) {
    if (comm.rank() == 2) forbid_reading_peers();
    // Enough of them to go round the board's ring.
    for (int turn = 0; turn < 32; ++turn) {
      const int root = (turn + 2) % 3;
      Values values = values_of(comm.rank(), count, turn);
      comm.broadcast(values, root);
      EXPECT_TRUE(values == values_of(root, count, turn));
    }
  });
}

}  // namespace
}  // namespace lockstep::testing
