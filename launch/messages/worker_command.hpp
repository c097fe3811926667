// How a task, as task.hpp describes it, travels on a command line.
#pragma once

#include "launch/messages/encoding.hpp"
#include "lib/os/machine.hpp"

namespace lockstep {

/// A task without fields is written "{}", so that an agent's command is the same in every version, and one of
/// another version gets far enough to be told so.
template <class Task>
std::vector<std::string> worker_command(const Task& task) {
  return {executable_path(), "worker", std::string(Task::name),
          std::is_empty_v<Task> ? "{}" : launch::encode_text(task)};
}

/// Reads the last word of that command back.
template <class Task>
Task task_from(std::string_view word) {
  if (std::is_empty_v<Task> && word == "{}") return Task();
  return launch::decode_text<Task>(word, fmt::format("the task for the worker '{}'", Task::name));
}

}  // namespace lockstep
