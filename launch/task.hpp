// A command's ranks are this same program, started as `lockstep worker NAME TASK`. A task is a plain struct
// that says what they are to do, and declares what they may send back:
//
//   struct SumTask {
//     static constexpr std::string_view name = "sum";
//     using Reply = std::variant<Sum, Refusal>;
//     std::int64_t count = 0;
//   };
//
// The command sets `job.command = worker_command(task)` and `job.on_reply = reply_handler<SumTask>(...)`.
// The ranks run `void sum_worker(const SumTask&)`, which calls reply<SumTask>().
#pragma once

#include <functional>

#include "launch/messages/encoding.hpp"
#include "launch/messages/worker_command.hpp"
#include "launch/worker.hpp"
#include "lib/overloaded.hpp"

namespace lockstep {

/// In a rank, from any thread. Once it returns, the reply survives this process.
template <class Task>
void reply(const typename Task::Reply& message) {
  send_reply(launch::encode(message));
}

/// For Job::on_reply. Each handler takes the rank and one kind of reply, and every kind needs one.
template <class Task, class... Handlers>
std::function<void(int rank, std::string_view encoded)> reply_handler(Handlers... handlers) {
  return [handle = Overloaded{std::move(handlers)...}](int rank, std::string_view encoded) {
    std::visit([&](const auto& message) { handle(rank, message); },
               launch::decode<typename Task::Reply>(encoded));
  };
}

/// A row of a program's table of the tasks that it can run.
struct TaskRunner {
  template <class Task>
  TaskRunner(void (*worker)(const Task&))
      : name(Task::name), run([worker](std::string_view task) { worker(task_from<Task>(task)); }) {}

  std::string_view name;
  /// Takes the last word of worker_command().
  std::function<void(std::string_view task)> run;
};

}  // namespace lockstep
