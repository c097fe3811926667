// Blocks of a size at which plain "shm" reads its peers' inputs directly.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "collectives/engines/native/choice.hpp"
#include "collectives/engines/ranks.hpp"

namespace lockstep::testing {
namespace {

constexpr std::size_t read_block = 10'001;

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

void expect_right_exchange(Communicator& comm, bool in_place) {
  Values input;
  Values expected;
  for (int peer = 0; peer < comm.size(); ++peer) {
    std::ranges::copy(values_of(comm.rank(), read_block, peer), std::back_inserter(input));
    std::ranges::copy(values_of(peer, read_block, comm.rank()), std::back_inserter(expected));
  }
  Values separate(input.size());
  Values& output = in_place ? input : separate;
  comm.all_to_all(input, output);
  EXPECT_EQ(output, expected);
}

TEST(PeerReads, AreChosenForTheseBlocks) {
  const Call call{.collective = Collective::all_to_all, .type = DataType::uint32, .count = read_block};
  EXPECT_EQ(Chooser("shm", 3).choose(call).name(), "board_reads");
}

TEST(PeerReads, GiveWayWhenOneRankWorksInPlace) {
  on_ranks({.method = "shm"}, [](Communicator& comm) {
    for (const int in_place : {-1, 1, -1}) expect_right_exchange(comm, comm.rank() == in_place);
  });
}

TEST(PeerReads, GiveWayWhenTheKernelRefusesOneRank) {
  on_ranks({.method = "shm"}, [](Communicator& comm) {
    if (comm.rank() == 2) forbid_reading_peers();
    for (int call = 0; call < 2; ++call) expect_right_exchange(comm, false);
  });
}

}  // namespace
}  // namespace lockstep::testing
