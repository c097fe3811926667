#include "collectives/communicator/pmi.hpp"

#include "lib/fail.hpp"
#include "lib/os/socket.hpp"
#include "lib/text.hpp"

namespace lockstep::detail {
namespace {

constexpr std::size_t longest_pmi_line = 4096;

class PmiConnection {
 public:
  PmiConnection(int socket, const Deadline& deadline) : socket_(socket), deadline_(deadline) {}

  /// Sends a command, and returns the fields of its answer.
  std::map<std::string, std::string> ask(const std::string& command, std::string_view answer,
                                         const std::string& fields = "") {
    const std::string request = fmt::format("cmd={}{}{}\n", command, fields.empty() ? "" : " ", fields);
    if (!send_fully(socket_, request.data(), request.size(), deadline_)) lost(command);
    auto reply = parse_pmi_line(read_line(command));
    // The message leaves the rest of the line out, since it may hold the job's token.
    if (reply["cmd"] != answer || (reply.contains("rc") && reply["rc"] != "0"))
      fail(ErrorCode::aborted, "PMI answered '{}' with '{}' and rc={}", command, reply["cmd"], reply["rc"]);
    return reply;
  }

 private:
  [[nodiscard]] std::string read_line(const std::string& command) const {
    std::string line;
    for (char next = 0; line.size() < longest_pmi_line; line += next) {
      // The launcher's socket blocks, so it is read only when it has something.
      if (!wait_until_ready(socket_, POLLIN, deadline_))
        fail(ErrorCode::timeout, "PMI did not answer '{}' within {:g} s", command, deadline_.seconds());
      if (!receive_fully(socket_, &next, 1, deadline_)) lost(command);
      if (next == '\n') return line;
    }
    fail(ErrorCode::aborted, "PMI's answer to '{}' is longer than {} bytes", command, longest_pmi_line);
  }

  [[noreturn]] static void lost(const std::string& command) {
    const int reason = errno;
    fail(ErrorCode::peer_lost, "PMI, which serves only the first program of each rank, hung up at '{}': {}",
         command, errno_text(reason));
  }

  int socket_;
  Deadline deadline_;
};

}  // namespace

std::map<std::string, std::string> parse_pmi_line(std::string_view line) {
  std::map<std::string, std::string> fields;
  for (const std::string& word : split(line, ' ')) {
    if (const std::size_t equals = word.find('='); equals != std::string::npos)
      fields.emplace(word.substr(0, equals), word.substr(equals + 1));
  }
  return fields;
}

std::string broadcast_over_pmi(int socket, int rank, const std::string& word, const Deadline& deadline) {
  PmiConnection pmi(socket, deadline);
  pmi.ask("init", "response_to_init", "pmi_version=1 pmi_subversion=1");
  const std::string key =
      fmt::format("kvsname={} key=lockstep-store", pmi.ask("get_my_kvsname", "my_kvsname")["kvsname"]);
  if (rank == 0) pmi.ask("put", "put_result", fmt::format("{} value={}", key, word));
  pmi.ask("barrier_in", "barrier_out");
  std::string received = rank == 0 ? word : pmi.ask("get", "get_result", key)["value"];
  pmi.ask("finalize", "finalize_ack");
  return received;
}

}  // namespace lockstep::detail
