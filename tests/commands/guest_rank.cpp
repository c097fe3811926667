// For test_guest.py and test_pause.py: users' programs that fork, close their streams or get suspended.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#include <lockstep/lockstep.hpp>

namespace {

using namespace lockstep;

void require(bool holds, const char* what) {
  if (!holds) throw Error(ErrorCode::aborted, std::string("it is not so that ") + what);
}

void require_right_sum(Communicator& comm) {
  std::vector<int> data(1000, 1);
  comm.all_reduce(data);
  require(data == std::vector<int>(data.size(), comm.size()), "the sum is right");
}

/// Until there is a file "stop". Rank 0 sleeps, so that the others are nearly always in a wait.
void sum_until_told(Communicator& comm) {
  std::printf("%d\n", getpid());
  std::fflush(stdout);
  for (std::array<int, 1> stop{}; stop[0] == 0;) {
    if (comm.rank() == 0) usleep(50'000);
    stop[0] = access("stop", F_OK) == 0 ? 1 : 0;
    comm.all_reduce(stop);
  }
  std::optional<Communicator> again = comm.split(0);
  require_right_sum(again.value());
}

void work_with_streams_closed() {
  const int errors = fcntl(STDERR_FILENO, F_DUPFD, 3);
  for (int fd = 0; fd <= 2; ++fd) close(fd);
  Communicator comm = Communicator::from_environment();
  const auto memory = comm.allocate<int>(1000);
  std::array<int, 1> word{};
  comm.send_receive(std::array{1}, 1 - comm.rank(), word, 1 - comm.rank());
  struct stat nothing {};
  stat("/dev/null", &nothing);
  bool is_clear = true;
  for (int fd = 0; fd <= 2; ++fd) {
    struct stat file {};
    is_clear = is_clear && (fstat(fd, &file) != 0 || file.st_rdev == nothing.st_rdev);
  }
  dup2(errors, STDERR_FILENO);
  require(is_clear, "the standard streams are closed, or lead nowhere");
  require_right_sum(comm);
}

/// True in the child. The parent waits for it to end.
bool fork_and_wait() {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    return true;
  }
  int status = -1;
  waitpid(child, &status, 0);
  require(status == 0, "the child ended well");
  return false;
}

template <class Call>
void require_refused(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    return require(std::string(error.what()).starts_with("a forked child"), "the refusal says why");
  }
  require(false, "a child's call is refused");
}

void fork_with_calls_in_flight(Communicator& comm) {
  const auto served = Store::serve("127.0.0.1:0", "token");
  const auto client = Store::connect(served->address(), "token");
  const int peer = 1 - comm.rank();
  std::array<int, 1> word{};
  comm.async().barrier().wait();
  Request request = comm.rank() == 0 ? comm.async().receive(word, peer) : Request();
  if (comm.rank() == 0 && fork_and_wait()) {
    require_refused([&] { comm.barrier(); });
    require_refused([&] { request.wait(); });
    comm.abort();
    return client->set("child", "was here");
  }
  require_right_sum(comm);
  if (comm.rank() == 1) return comm.send(std::array{7}, peer);
  request.wait();
  require(word[0] == 7, "the parent got the message");
  require(client->wait("child", std::chrono::seconds(0)) == "was here", "the store serves both");
}

void fork_in_elastic_group() {
  struct ChildEnds {};
  auto group = ElasticGroup::from_environment();
  try {
    group.run([&](Communicator& comm) {
      if (comm.rank() == 0 && fork_and_wait()) throw ChildEnds();
      require_right_sum(comm);
    });
  } catch (const ChildEnds&) {
    return;
  }
  require(group.generation() == 1, "the group was never reset");
}

/// Rank 1 exits with 0, which the launcher lets pass, so only the library can notice.
void die_before_child(Communicator& comm) {
  require_right_sum(comm);
  if (comm.rank() == 1 && fork() == 0) pause();
  if (comm.rank() == 1) _exit(0);
  try {
    comm.barrier();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::peer_lost) throw;
    std::printf("lost rank %d\n", error.peer());
  }
}

/// All receives are in flight before the first send.
void flood(Communicator& comm, std::size_t messages) {
  std::vector<int> expected(messages);
  std::iota(expected.begin(), expected.end(), 1);
  std::vector<int> received(messages);
  std::vector<Request> requests;
  comm.barrier();
  const auto start = std::chrono::steady_clock::now();
  for (int& word : received) {
    if (comm.rank() == 0) requests.push_back(comm.async().receive(Buffer(&word, 1), 1));
  }
  comm.barrier();
  for (int& word : expected) {
    if (comm.rank() == 1) requests.push_back(comm.async().send(Buffer(&word, 1), 0));
  }
  for (Request& request : requests) request.wait();
  if (comm.rank() != 0) return;
  require(received == expected, "the messages came in order");
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%zu messages in %.3f s\n", messages, time.count());
}

}  // namespace

int main(int count, char** words) try {
  const std::string task = count > 1 ? words[1] : "";
  if (task == "closed") {
    work_with_streams_closed();
  } else if (task == "elastic") {
    fork_in_elastic_group();
  } else {
    Communicator comm = Communicator::from_environment();
    if (task == "sum") sum_until_told(comm);
    if (task == "fork") fork_with_calls_in_flight(comm);
    if (task == "die") die_before_child(comm);
    if (task == "flood") flood(comm, std::strtoul(words[count - 1], nullptr, 10));
  }
  std::fputs("done\n", stderr);
  return 0;
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
