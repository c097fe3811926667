#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include <lockstep/error.hpp>

namespace lockstep {

/// A test with a temporary folder.
class FileTest : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = std::filesystem::temp_directory_path() / "lockstep-models-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  void write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
  }

  [[nodiscard]] std::string read(const std::string& name) const {
    std::ifstream file(folder_ / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  std::filesystem::path folder_;
};

/// Succeeds if the action is refused as bad input, in a message that holds `words`.
template <class Action>
::testing::AssertionResult refuses(const Action& action, const std::string& words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() == ErrorCode::invalid_argument && message.find(words) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "wanted '" << words << "' in: " << message;
  }
  return ::testing::AssertionFailure() << "not refused";
}

}  // namespace lockstep
