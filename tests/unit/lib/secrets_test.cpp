#include "lib/results/secrets.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

#include "lib/results/results_file.hpp"
#include "lib/text.hpp"

namespace lockstep {
namespace {

/// The Python package is held to the same table.
JsonObject secret_cases() {
  std::ifstream file(SECRET_CASES);
  return JsonObject::parse(std::string(std::istreambuf_iterator<char>(file), {}));
}

TEST(Secrets, AreMaskedAndOrdinarySettingsAreNot) {
  for (const JsonObject& each : secret_cases().objects("texts")) {
    const std::string stored = each.text("stored");
    EXPECT_EQ(mask_secrets(each.text("text")), stored);
    EXPECT_EQ(mask_secrets(stored), stored);
    EXPECT_EQ(mask_json(JsonObject().set("key", each.text("text")).json()),
              JsonObject().set("key", stored).json());
  }
}

TEST(Secrets, OnlyTuningVariablesWithOrdinaryNamesAreRecorded) {
  for (const std::string list : {"recorded", "left_out"}) {
    for (const std::string& name : secret_cases().texts(list)) {
      const bool is_ours = std::getenv(name.c_str()) == nullptr;
      setenv(name.c_str(), "value", 0);
      EXPECT_EQ(describe_environment("").object("variables").has(name), list == "recorded") << name;
      if (is_ours) unsetenv(name.c_str());
    }
  }
}

TEST(Secrets, NoPartOfOneSurvivesOnACommandLine) {
  EXPECT_TRUE(rc::check([] {
    const auto odd = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("Z '\"\\;=,&$-")));
    const std::string secret = "Z" + odd + "Z";
    const std::string line =
        shell_command({"env", "A_TOKEN=" + secret, "job", "--password", secret, "--end"});
    const std::string masked = mask_secrets(line);
    RC_PRE(line.find('\'') != std::string::npos || odd.find(',') == std::string::npos);
    RC_ASSERT(masked.find('Z') == std::string::npos);
    RC_ASSERT(masked.ends_with(" --end"));
    mask_json(line.substr(0, *rc::gen::inRange<std::size_t>(0, line.size())));
  }));
}

}  // namespace
}  // namespace lockstep
