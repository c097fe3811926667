// For test_run.py. As `launched_rank FAULT`, a user's program that catches nothing, in which rank 1 has the
// fault. As `launched_rank job METHOD FAULT`, a command with workers, which prints their replies and outcome.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <vector>

#include <lockstep/lockstep.hpp>

#include "launch/job.hpp"
#include "launch/pools/shim.hpp"
#include "launch/task.hpp"

namespace {

using namespace lockstep;

struct Numbered {
  int index = 0;
  std::string padding;
};

struct FaultTask {
  static constexpr std::string_view name = "test";
  using Reply = std::variant<Numbered>;
  std::string fault;
};

void commit(const std::string& fault) {
  if (fault == "crash") std::raise(SIGSEGV);
  if (fault == "kill") std::raise(SIGKILL);
  if (fault == "stop") std::raise(SIGSTOP);
  if (fault == "exit") _exit(3);
  if (fault == "quit") _exit(0);
  if (fault == "hang") pause();
}

void user_program(const std::string& fault) {
  Communicator comm = Communicator::from_environment();
  // The short timeout is for the planted hang alone: a loaded machine may be slow to start the ranks.
  if (fault == "hang" || fault == "stop") {
    comm.barrier();
    comm = Communicator::from_environment({.timeout = Seconds(2)});
  }
  std::vector<int> data(comm.rank() == 1 && fault == "mismatch" ? 5 : 4, comm.rank() + 1);
  comm.barrier();
  if (comm.rank() == 1) commit(fault);
  comm.all_reduce(data);
  std::printf("sum %d on %s\n", data[0], comm.method().c_str());
}

void worker(const FaultTask& task) {
  const std::string& fault = task.fault;
  Communicator comm = Communicator::from_environment();
  const bool faulty = comm.rank() == 1;
  Watchdog watchdog(Seconds(faulty && fault == "hang" ? 0.5 : 1000));
  watchdog.disarm();
  for (int index = 0; index < 3; ++index) {
    reply<FaultTask>(Numbered{index, std::string(100'000, 'x')});
  }
  if (faulty && fault == "hang") usleep(700'000);
  if (!faulty) watchdog.set_position("the barrier");
  comm.barrier();
  if (faulty) watchdog.set_position("the fault");
  if (faulty) commit(fault);
  comm.barrier();
}

void job(const std::string& method, const std::string& fault) {
  Job job{.command = worker_command(FaultTask{fault}), .ranks = 2, .options = {.method = method}};
  job.on_reply = reply_handler<FaultTask>([](int rank, const Numbered& numbered) {
    std::puts(Record("test").set("index", numbered.index).set("rank", rank).json().c_str());
  });
  const Outcome outcome = run_job(job);
  std::puts(Record("outcome")
                .set("timed_out", outcome.kind == Outcome::Kind::timed_out)
                .set("cause", outcome.cause)
                .set("rank", outcome.rank)
                .set("status", outcome.status)
                .set("positions", outcome.positions)
                .json()
                .c_str());
}

}  // namespace

int main(int count, char** given) {  // NOLINT(bugprone-exception-escape): that is what is tested
  const std::vector<std::string> words(given + 1, given + count);
  if (words.size() == 1) {
    user_program(words[0]);
  } else if (words.at(0) == "job") {
    job(words.at(1), words.at(2));
  } else {
    (words.at(1) == FaultTask::name ? TaskRunner(worker) : TaskRunner(launch::shim_worker)).run(words.at(2));
  }
}
