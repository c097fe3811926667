#include "launch/hosts/host_list.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <set>

#include <lockstep/error.hpp>

#include "launch/host_records.hpp"
#include "launch/hosts/remote_command.hpp"
#include "launch/hosts/scheduler.hpp"
#include "lib/text.hpp"

namespace lockstep::launch {
namespace {

using Hosts = std::vector<HostSlots>;
using Words = std::vector<std::string>;

std::string refusal_of_hostfile(const std::string& text) {
  try {
    parse_hostfile(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(HostList, ReadsRangesCountsAndAddresses) {
  EXPECT_EQ(parse_hosts("a:4, b,a"), (Hosts{{"a", 5}, {"b", 1}}));
  EXPECT_EQ(parse_hosts("n[09-10,7]:2"), (Hosts{{"n09", 2}, {"n10", 2}, {"n7", 2}}));
  EXPECT_EQ(parse_hosts("r[1-2]n[9-10].x"), (Hosts{{"r1n9.x"}, {"r1n10.x"}, {"r2n9.x"}, {"r2n10.x"}}));
  EXPECT_EQ(parse_hosts("fd00::1,[fd00::2]:3,[::1],me@10.0.0.[1-2]"),
            (Hosts{{"fd00::1"}, {"fd00::2", 3}, {"::1"}, {"me@10.0.0.1"}, {"me@10.0.0.2"}}));
}

TEST(HostList, ReadsTheHostfilesOfOpenMpiHorovodAndHydra) {
  EXPECT_EQ(parse_hostfile("\xEF\xBB\xBF# ours\r\na slots=2 max_slots=8\r\n\r\n\tb\tslots = 3 # new\r\nc:4\r"
                           "d\nd\ne max-slots=6\ndrained slots=0"),
            (Hosts{{"a", 2}, {"b", 3}, {"c", 4}, {"d", 2}, {"e", 6}}));
}

TEST(HostList, ReadsTheHostfilesOfSchedulers) {
  EXPECT_EQ(parse_hostfile("a 8 all.q@a UNDEFINED\nb 2 all.q@b 0,0:0,1\nb 1 gpu.q@b <NULL>\nc 4\n"),
            (Hosts{{"a", 8}, {"b", 3}, {"c", 4}}));
  EXPECT_EQ(parse_hostfile("a:4 ifhn=a-ib\nb ifhn=b-ib binding=rr\n"), (Hosts{{"a", 4}, {"b", 1}}));
}

TEST(HostList, RefusesABadLineByItsNumber) {
  for (const char* line : {"a slots=x",
                           "a slots=-1",
                           "a:",
                           "a:2 slots=2",
                           "a b",
                           "a:2 2",
                           "a 2 slots=2",
                           "a slots=1 slots=2",
                           "a slots=9 max_slots=2",
                           "-oProxyCommand=x",
                           "a;b",
                           "$(a)",
                           "a[3-1]",
                           "a[1-",
                           "a[]",
                           "a]",
                           "a[1-999999999]",
                           "a[1-99][1-99]",
                           "a:99999",
                           ":2",
                           "slots=2",
                           "a:1:2"}) {
    EXPECT_TRUE(refusal_of_hostfile(fmt::format("ok\r\n\n{}\n", line)).starts_with("line 3: ")) << line;
  }
}

RC_GTEST_PROP(HostList, ReadsBackWhatIsWrittenInAnyForm, ()) {
  Hosts hosts;
  std::string text;
  for (int line = *rc::gen::inRange(0, 8); line > 0; --line) {
    const int first = *rc::gen::inRange(0, 120);
    const int last = first + *rc::gen::inRange(0, 12);
    const int width = *rc::gen::inRange(1, 5);
    const int slots = *rc::gen::inRange(1, 64);
    for (int i = first; i <= last; ++i) hosts.push_back({fmt::format("g{}-{:0{}}", line, i, width), slots});
    text += fmt::format("g{}-[{:0{}}-{:0{}}]{}{}{}", line, first, width, last, width,
                        *rc::gen::element<std::string>(":", " slots=", "\tslots = ", " ", " max_slots="),
                        slots, *rc::gen::element<std::string>("\n", "\r\n", " # a:3\n", "  \n\n"));
  }
  RC_ASSERT(parse_hostfile(text) == hosts);
}

RC_GTEST_PROP(HostList, ReadsBackWhatItFormats, ()) {
  Hosts hosts;
  for (const char* name : {"n01", "fd00::1", "::1", "me@10.0.0.1", "fd00::1:2"}) {
    if (*rc::gen::arbitrary<bool>()) hosts.push_back({name, *rc::gen::inRange(1, 64)});
  }
  RC_ASSERT(parse_hosts(format_hosts(hosts)) == hosts);
}

RC_GTEST_PROP(HostList, AnyTextIsRefusedOrGivesPlainDistinctNames, ()) {
  const auto text = *rc::gen::resize(
      12, rc::gen::container<std::string>(rc::gen::elementOf(std::string("aaab0119--[],,:: \n#=;$'"))));
  if (refusal_of_hostfile(text).starts_with("line ")) return;
  std::set<std::string> names;
  for (const HostSlots& host : parse_hostfile(text)) {
    RC_ASSERT(host.slots > 0 && names.insert(host.name).second);
    RC_ASSERT(host.name.find_first_not_of("ab019-:") == std::string::npos && host.name.at(0) != '-');
  }
}

RC_GTEST_PROP(Placement, FillsSlotsInOrderAndSharesTheRestEvenly, ()) {
  Cluster cluster;
  for (int i = *rc::gen::inRange(1, 6); i > 0; --i) cluster.hosts.push_back({"h", *rc::gen::inRange(1, 5)});
  const int ranks = *rc::gen::inRange(1, 40);
  const std::vector<int> places = cluster.place(ranks);
  RC_ASSERT(std::ssize(places) == ranks && std::ranges::is_sorted(places));
  std::vector<std::int64_t> beyond;
  for (int host = 0; host <= places.back(); ++host)
    beyond.push_back(std::ranges::count(places, host) - cluster.hosts[host].slots);
  if (ranks >= cluster.slots()) {
    RC_ASSERT(beyond.size() == cluster.hosts.size() &&
              std::ranges::max(beyond) - std::ranges::min(beyond) <= 1);
  } else {
    RC_ASSERT(beyond.back() <= 0 && std::count(beyond.begin(), beyond.end() - 1, 0) == places.back());
  }
}

TEST(Slurm, ExpandsItsCountsOfTasks) {
  EXPECT_EQ(expand_task_counts("2(x3),1"), (std::vector{2, 2, 2, 1}));
  for (const char* bad : {"2(x", "(x2)", "2(x0)", "2(x99999999)", "0"})
    EXPECT_THROW(expand_task_counts(bad), Error);
}

TEST(RemoteCommand, FillsInTheTemplate) {
  const Words command{"/my dir/lockstep", "worker"};
  EXPECT_EQ(remote_command("run --on={host} 'a b' \"c\\\"\" ''", "n1", command),
            (Words{"run", "--on=n1", "a b", "c\"", "", "/my dir/lockstep", "worker"}));
  EXPECT_EQ(remote_command("/bin/ssh {host}", "n1", command),
            (Words{"/bin/ssh", "n1", "'/my dir/lockstep' worker"}));
  EXPECT_EQ(remote_command("rsh {host} '. env; exec {command}'", "n1", {"{host}"}),
            (Words{"rsh", "n1", ". env; exec " + shell_command({"{host}"})}));
  EXPECT_THROW(remote_command("ssh", "n1", command), Error);
  EXPECT_THROW(remote_command("ssh '{host}", "n1", command), Error);
}

TEST(HostDifferences, NameTheOddHostsLast) {
  using Variables = std::map<std::string, std::string>;
  const auto host = [](const char* name, const char* driver, const Variables& variables) {
    return HostInfo{.host = name, .versions = {{"driver", driver}}, .variables = variables};
  };
  const Variables tuned{{"NCCL_ALGO", "Ring"}};
  EXPECT_TRUE(differences_between({host("a", "2", tuned), host("b", "2", tuned)}).empty());
  const auto found = differences_between({host("a", "1", tuned), host("b", "2", tuned), host("c", "2", {})});
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[0].text("message"), "hosts differ in driver: 2 on b, c; 1 on a");
  EXPECT_EQ(found[1].text("message"), "hosts differ in NCCL_ALGO: Ring on a, b; none on c");
}

}  // namespace
}  // namespace lockstep::launch
