// Our launcher's part in what vendor_post.hpp describes.
#include <sys/wait.h>
#include <unistd.h>

#include "launch/cause.hpp"
#include "launch/hosts/agent_crew.hpp"
#include "launch/pools/vendor_command.hpp"
#include "launch/pools/vendor_pool.hpp"
#include "lib/fail.hpp"

namespace lockstep::launch {
namespace {

/// Once one host's ranks have gone down: for the launcher to say why, or for the host at fault to show.
constexpr Seconds time_to_explain{1};

/// Open MPI's launcher and its child both set the child's process group, and it warns if the child was first.
bool is_false_alarm(std::string_view remark) {
  return remark.find("Warning: setpgid(") != std::string_view::npos && remark.ends_with("(13)");
}

class VendorHostsCrew final : public AgentCrew {
 public:
  VendorHostsCrew(const Availability& vendor, const Job& job, Fleet& fleet, Console& console)
      : AgentCrew(job, fleet), vendor_(vendor), name_(launcher_name(vendor)), console_(console) {}

  std::vector<RankChange> changes() override {
    std::vector<RankChange> changes = AgentCrew::changes();
    for (const RankChange& change : changes) {
      if (change.status == 0 && first_to_end_ < 0) first_to_end_ = change.rank;
    }
    for (int host = 0; host < std::ssize(agents_); ++host) {
      for (const Message& message : agents_[host]->take_vendor_news()) hear(host, message);
    }
    return changes;
  }

  [[nodiscard]] std::string collapse() const override {
    if (std::string cause = AgentCrew::collapse(); !cause.empty()) return cause;
    if (!trouble_.empty()) return trouble_;
    if (explanation_) {
      if (!explanation_->passed() && any_running()) return {};
      return describe_collapse(ending_, first_to_end_, seated_.size() == by_address_.size());
    }
    if (!start_ || !start_->passed() || seated_.size() == by_address_.size()) return {};
    return fmt::format("{} did not start the ranks within {:g} s; can every host reach {} at {}?", name_,
                       start_->seconds(), agents_.front()->host().name, fleet_.address_of(*agents_.front()));
  }

 private:
  void start() override {
    if (!settle_addresses()) return;
    std::vector<Record> hosts;
    for (int host = 0; host < std::ssize(agents_); ++host) {
      if (const auto ranks = std::ranges::count(places_, host); ranks > 0)
        hosts.push_back(Record().set("address", fleet_.address_of(*agents_[host])).set("slots", ranks));
    }
    AgentCrew::start();
    Record order = Record("launch").set("library", vendor_.library);
    agents_.front()->send({order.set("launcher", vendor_.launcher).set("hosts", hosts)});
    start_.emplace(fleet_.time_to_start());
  }

  /// The vendor has one daemon for each address, so of two names for one host the first takes all its ranks.
  bool settle_addresses() {
    for (int host = 0, previous = 0; host < std::ssize(agents_); ++host) {
      const std::string address = fleet_.address_of(*agents_[host]);
      const auto [entry, is_new] = by_address_.emplace(address, agents_[host]);
      if (is_new) {
        previous = host;
      } else if (entry->second == agents_[previous] &&
                 entry->second->identity() == agents_[host]->identity()) {
        std::replace(places_.begin(), places_.end(), host, previous);
      } else {
        trouble_ = fmt::format(
            "{} and {} are both {}, which {} takes for one host; name it once, or give --interface",
            entry->second->host().name, agents_[host]->host().name, address, name_);
        return false;
      }
    }
    return true;
  }

  void hear(int host, const Message& message) {
    const Record& head = message.head;
    const std::string kind = head.kind();
    const std::string& where = agents_[host]->host().name;
    if (kind == "remark" && !is_false_alarm(message.body))
      console_.print(STDERR_FILENO, fmt::format("{} on {}", name_, where), message.body);
    if (kind == "call") start_daemon(head.text("address"), head.text("command"));
    if (kind == "seated") seated_.insert(host);
    if (kind == "collapsed") note_collapse(host, static_cast<int>(head.integer("status")));
  }

  /// The launcher and its daemons follow each other down. One that was killed is the cause, and failing that
  /// the launcher's status says most.
  void note_collapse(int host, int status) {
    std::erase_if(running_, [&](int rank) { return places_[rank] == host; });
    if (!explanation_) explanation_.emplace(time_to_explain);
    const int weight = WIFSIGNALED(status) ? 4 : status == 0 ? 1 : host == 0 ? 3 : 2;
    if (weight <= ending_weight_) return;
    ending_weight_ = weight;
    ending_ = fmt::format("{}{} on {} {}", host == 0 ? "" : "the daemon of ", name_,
                          agents_[host]->host().name, describe_ending(status));
  }

  void start_daemon(const std::string& address, const std::string& command) {
    const auto entry = by_address_.find(address);
    if (entry == by_address_.end()) {
      trouble_ = fmt::format("{} asked for the host '{}', which is none of the job's", name_, address);
    } else {
      entry->second->send({Record("daemon"), command});
    }
  }

  Availability vendor_;
  std::string name_;
  Console& console_;
  std::map<std::string, AgentLink*> by_address_;
  std::optional<Deadline> start_;
  /// The hosts on which all ranks have started.
  std::set<int> seated_;
  int first_to_end_ = -1;
  std::string ending_;
  int ending_weight_ = 0;
  std::optional<Deadline> explanation_;
  std::string trouble_;
};

}  // namespace

std::unique_ptr<Crew> start_on_hosts_through(const Availability& vendor, const Job& job, Fleet& fleet,
                                             Console& console) {
  return std::make_unique<VendorHostsCrew>(vendor, job, fleet, console);
}

}  // namespace lockstep::launch
