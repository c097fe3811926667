// What only the store in etcd does. The test commands.etcd starts a server for those that need one.
#include "collectives/stores/etcd.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "collectives/stores/etcd/url.hpp"
#include "lib/os/machine.hpp"
#include "lib/sealing.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

std::string complaint_about(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(EtcdUrl, HasEndpointsAPrefixAndSettings) {
  const auto url = etcd::Url::parse("etcd://one,two:7,[fd00::1],[::1]:8/a/b/?ttl=5&cacert=/dev/null");
  EXPECT_EQ(url.endpoints, (std::vector<std::string>{"one:2379", "two:7", "[fd00::1]:2379", "[::1]:8"}));
  EXPECT_EQ(url.prefix, "a/b");
  EXPECT_EQ(url.ttl, 5);
  EXPECT_TRUE(url.tls.enabled);
  EXPECT_FALSE(etcd::Url::parse("etcd://one?ttl=5").tls.enabled);
}

TEST(EtcdUrl, IsRefusedWithTheCause) {
  for (const auto& [url, cause] : std::vector<std::pair<std::string, std::string>>{
           {"etcd://", "names no endpoint"},
           {"etcd://one:0", "is not an endpoint"},
           {"etcd://fd00::1", "is not an endpoint"},
           {"etcd://one#two", "is not an endpoint"},
           {"etcd://me:secret@one", "takes no user or password"},
           {"etcd://one/a b", "cannot be part of a prefix"},
           {"etcd://one?ttl=1", "from 2 to 86400"},
           {"etcd://one?ttl=5&ttl=6", "given twice"},
           {"etcd://one?tls=false", "unknown setting 'tls=false'"},
           {"etcd://one?cert=/no/such", "cannot read etcd's cert '/no/such'"},
           {"etcd://one?key=/dev/null", "needs its cert="}}) {
    EXPECT_NE(complaint_about([text = url] { check_etcd_url(text); }).find(cause), std::string::npos) << url;
  }
}

TEST(EtcdUrl, AnyTextIsRefusedOrHasPlainEndpoints) {
  EXPECT_TRUE(rc::check([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab12:,/?&=[]@# ")));
    etcd::Url url;
    complaint_about([&] { url = etcd::Url::parse("etcd://" + text); });
    for (const std::string& endpoint : url.endpoints)
      RC_ASSERT(endpoint.find_first_of("/?@# ") == endpoint.npos);
  }));
}

TEST(Sealing, OpensOnlyUnchangedAndWithItsTokenAndLabel) {
  EXPECT_TRUE(rc::check([](const std::string& plain) {
    std::string sealed = seal("token", "label", plain);
    RC_ASSERT(from_base64(to_base64(sealed)).value_or("") == sealed);
    RC_ASSERT(unseal("token", "label", sealed).value_or("none") == plain);
    RC_ASSERT(!unseal("other", "label", sealed) && !unseal("token", "other", sealed));
    sealed[*rc::gen::inRange<std::size_t>(0, sealed.size())] ^= 1;
    RC_ASSERT(!unseal("token", "label", sealed));
  }));
}

class Etcd : public testing::Test {
 protected:
  void SetUp() override {
    if (url_.empty()) GTEST_SKIP() << "commands.etcd runs this, with a server";
  }
  std::shared_ptr<Store> client() { return Store::connect(url_, token_); }

  std::string url_ = environment_variable("LOCKSTEP_TEST_ETCD").value_or("");
  std::string token_ = random_token();
};

TEST_F(Etcd, TheTableLastsUntilItsLastClientLeaves) {
  auto first = client();
  auto second = client();
  first->set("key", "value");
  first.reset();
  EXPECT_EQ(second->wait("key", 0s), "value");
  second.reset();
  EXPECT_EQ(client()->wait("key", 0s), std::nullopt);
}

TEST_F(Etcd, AClientOfAnEndedJobNeverJoinsItsSuccessor) {
  const auto left_behind = client();
  left_behind->set("key", "old");
  end_job(*client());
  const auto successor = client();
  EXPECT_EQ(successor->compare_and_swap("key", "", "new"), "new");
  for (const auto& call : std::vector<std::function<void()>>{
           [&] { left_behind->wait("key", 0s); }, [&] { left_behind->set("key", "old"); },
           [&] { left_behind->compare_and_swap("other", "", "old"); }}) {
    EXPECT_NE(complaint_about(call).find("the job's keys have left etcd"), std::string::npos);
  }
}

}  // namespace
}  // namespace lockstep
