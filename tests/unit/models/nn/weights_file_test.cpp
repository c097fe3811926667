#include "models/nn/weights_file.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "models/files.hpp"
#include "models/nn/fixtures.hpp"
#include "models/nn/safetensors.hpp"

namespace lockstep {
namespace {

std::string file_of(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string one_tensor(const std::string& dtype, const std::string& shape, const std::string& offsets,
                       const std::string& data) {
  return file_of(
      R"({"t":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", data);
}

class Safetensors : public FileTest {
 protected:
  [[nodiscard]] std::filesystem::path path() const { return folder() / "w"; }

  [[nodiscard]] testing::AssertionResult refused(const std::string& bytes, const std::string& cause) const {
    write("w", bytes);
    return refuses([&] { const SafetensorsFile file(path()); }, path().string() + ": " + cause);
  }
};

TEST_F(Safetensors, ConvertsEveryFloatType) {
  const std::vector<std::pair<std::string, std::string>> minus_one_and_a_half{
      {"F16", {0, '\xbe'}},
      {"BF16", "\xc0\xbf"},
      {"F32", {0, 0, '\xc0', '\xbf'}},
      {"F64", {0, 0, 0, 0, 0, 0, '\xf8', '\xbf'}}};
  for (const auto& [dtype, bytes] : minus_one_and_a_half) {
    write("w", one_tensor(dtype, "[2]", "[0," + std::to_string(2 * bytes.size()) + "]", bytes + bytes));
    std::vector<float> values(2);
    convert_to_float(SafetensorsFile(path()).tensors().at(0), values);
    EXPECT_EQ(values, std::vector(2, -1.5F)) << dtype;
  }
}

TEST_F(Safetensors, RefusesAFileCutAnywhere) {
  const std::string whole = one_tensor("F32", "[2]", "[0,8]", "abcdefgh");
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_TRUE(refused(whole.substr(0, length), "is cut off"));
  }
}

TEST_F(Safetensors, NamesTheFileAndTheCause) {
  const std::string entry = R"({"dtype":"F32","shape":[],"data_offsets":[0,4]})";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"PK\x03\x04 an archive", "looks like a file of torch.save"},
      {"version 1 of a pointer", "looks like a Git LFS pointer"},
      {std::string(9, '\xff'), "is not a safetensors file: it claims a header of 18446744073709551615 bytes"},
      {file_of("{\"t\":", ""), "is not a safetensors file"},
      {file_of(std::string(50'000, '[') + std::string(50'000, ']'), ""), "is not a safetensors file"},
      {file_of(R"({"t":3})", ""), "tensor 't' has no \"dtype\""},
      {one_tensor("U8", "[1]", "[0,1]", "a"), "tensor 't' has type U8; the choices are F32"},
      {one_tensor("F32", "[-1]", "[0,4]", "abcd"), "tensor 't' needs \"shape\" as a list"},
      {one_tensor("F32", "[1]", "[0,1e30]", "abcd"), "tensor 't' needs \"data_offsets\" as a list"},
      {one_tensor("F32", "[2]", "[0,4]", "abcd"), "tensor 't' needs 8 bytes"},
      {one_tensor("F32", "[1]", "[4,0]", "abcd"), "tensor 't' needs 4 bytes"},
      {one_tensor("F32", "[4294967296,4294967296]", "[0,0]", ""), "tensor 't' needs 7"},
      {one_tensor("F32", "[1000000000]", "[0,4000000000]", "abcd"),
       "is cut off: it holds 4 of the 4000000000"},
      {one_tensor("F32", "[1]", "[0,4]", "abcde"), "goes on after the 4 bytes"},
      {file_of("{\"a\":" + entry + ",\"b\":" + entry + "}", "abcd"), "tensor 'b' starts at byte 0"},
  };
  for (const auto& [bytes, cause] : cases) EXPECT_TRUE(refused(bytes, cause));
}

RC_GTEST_FIXTURE_PROP(Safetensors, AChangedByteIsRefusedOrLeavesAConsistentTensor, ()) {
  std::string bytes = one_tensor("F32", "[2,1]", "[0,8]", "abcdefgh");
  bytes[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, bytes.size()))] =
      *rc::gen::oneOf(rc::gen::arbitrary<char>(), rc::gen::elementOf(std::string("0123456789-,.[]{}\"")));
  if (refused(bytes, "")) return;
  const SafetensorsFile file(path());
  const StoredTensor& tensor = file.tensors().at(0);
  RC_ASSERT(tensor.shape == (std::vector<std::int64_t>{2, 1}));
  RC_ASSERT(tensor.bytes.size() == 8U);
}

class Weights : public FileTest {
 protected:
  void SetUp() override {
    FileTest::SetUp();
    std::iota(saved.buffers().begin(), saved.buffers().end(), 1.0F);
    save_weights(saved, path(), 123'456'789);
  }

  [[nodiscard]] std::filesystem::path path() const { return folder() / "w"; }

  template <class Edit>
  std::int64_t load_edited(const Edit& edit) {
    const SafetensorsFile file(path());
    std::vector<StoredTensor> tensors = file.tensors();
    edit(tensors);
    write("edited", encode_safetensors(tensors, {}));
    return load_weights(loaded, folder() / "edited");
  }

  void expect_loaded() {
    EXPECT_EQ(copy_of(loaded.parameters()), copy_of(saved.parameters()));
    EXPECT_EQ(copy_of(loaded.buffers()), copy_of(saved.buffers()));
  }

  Network saved{{.model = "resnet20", .max_samples = 1, .seed = 1}};
  Network loaded{{.model = "resnet20", .max_samples = 1, .seed = 2}};
};

TEST_F(Weights, ComeBackAsSaved) {
  EXPECT_EQ(load_weights(loaded, path()), 123'456'789);
  expect_loaded();
}

TEST_F(Weights, LoadFromAWrappedModuleWithoutCounters) {
  EXPECT_EQ(0, load_edited([](auto& tensors) {
              std::erase_if(tensors, [](const StoredTensor& tensor) { return tensor.dtype == "I64"; });
              for (StoredTensor& tensor : tensors) tensor.name.insert(0, "_orig_mod.module.");
            }));
  expect_loaded();
}

TEST_F(Weights, ThatDoNotFitAreRefusedAndChangeNothing) {
  const std::vector<float> before = copy_of(loaded.parameters());
  const auto refused = [&](const auto& edit, const std::string& cause) {
    return refuses([&] { load_edited(edit); }, "edited: " + cause);
  };
  const auto add = [](const char* name) {
    return [name](auto& tensors) { tensors.push_back({name, "F32", {0}}); };
  };
  EXPECT_TRUE(
      refused([](auto& tensors) { tensors.pop_back(); }, "tensor 'layer3.2.bn2.running_var' is missing"));
  EXPECT_TRUE(refused(
      [](auto& tensors) {
        tensors.back().shape = {8, 8};
      },
      "tensor 'layer3.2.bn2.running_var' has shape [8, 8], but resnet20 on 1x28x28 images with 10 "
      "classes needs [64]"));
  EXPECT_TRUE(refused(add("layer4.0.conv1.weight"), "tensor 'layer4.0.conv1.weight' is no part of resnet20"));
  EXPECT_TRUE(refused(add("module.fc.bias"), "holds tensor 'fc.bias' twice"));
  EXPECT_EQ(copy_of(loaded.parameters()), before);
}

TEST_F(Weights, AFailedSaveLeavesNoFile) {
  std::filesystem::create_directory(folder() / "taken");
  EXPECT_THROW(save_weights(saved, folder() / "taken", 0), Error);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder()), {}), 2);
}

}  // namespace
}  // namespace lockstep
