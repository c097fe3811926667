#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <zlib.h>

#include "models/data/dataset.hpp"
#include "models/files.hpp"

namespace lockstep {
namespace {

constexpr const char* train_images = "train-images-idx3-ubyte";
constexpr const char* train_labels = "train-labels-idx1-ubyte";
constexpr const char* test_images = "t10k-images-idx3-ubyte";
constexpr const char* test_labels = "t10k-labels-idx1-ubyte";

std::string idx(const std::vector<std::uint32_t>& dimensions, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(dimensions.size())};
  for (const std::uint32_t dimension : dimensions) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(dimension >> shift);
  }
  return bytes + values;
}

class Mnist : public FileTest {
 protected:
  void SetUp() override {
    FileTest::SetUp();
    write_all();
  }

  void write_all() const {
    write(train_images, idx({2, 2, 3}, "abcdef\xff\x33klmn"));
    write(train_labels, idx({2}, "\x07\x09"));
    write(test_images, idx({1, 2, 3}, "uvwxyz"));
    write(test_labels, idx({1}, "\x03"));
  }

  void move(const std::string& from, const std::string& to) const {
    write(to, read(from));
    std::filesystem::remove(folder() / from);
  }

  void gzip(const std::string& name) const {
    const std::string bytes = read(name);
    gzFile file = gzopen((folder() / name).c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
  }

  void expect_contents() const {
    const Dataset dataset = load_dataset(folder());
    EXPECT_EQ(dataset.train.shape, (ImageShape{1, 2, 3}));
    EXPECT_EQ(std::string(dataset.train.pixels.begin(), dataset.train.pixels.end()), "abcdef\xff\x33klmn");
    EXPECT_EQ(dataset.train.labels, (std::vector<std::uint8_t>{7, 9}));
    EXPECT_EQ(std::string(dataset.test.pixels.begin(), dataset.test.pixels.end()), "uvwxyz");
    EXPECT_EQ(dataset.test.labels, (std::vector<std::uint8_t>{3}));
  }

  [[nodiscard]] testing::AssertionResult refused(const std::string& name, const std::string& cause) const {
    return refuses([&] { load_dataset(folder()); }, (folder() / name).string() + ": " + cause);
  }
};

TEST_F(Mnist, FillsABatchInTheOrderAskedWithPixelsScaledToOne) {
  const Dataset dataset = load_dataset(folder());
  Batch batch;
  dataset.train.fill(std::vector<std::size_t>{1, 0, 1}, batch);
  EXPECT_EQ(batch.labels, (std::vector{9, 7, 9}));
  ASSERT_EQ(batch.images.size(), 18U);
  EXPECT_EQ(batch.images[0], 1.0F);
  EXPECT_EQ(batch.images[1], 0.2F);
  EXPECT_EQ(batch.images[6], 'a' / 255.0F);
  EXPECT_TRUE(refuses([&] { dataset.train.fill(std::vector<std::size_t>{2}, batch); }, "no sample 2"));
}

TEST_F(Mnist, ReadsTheUsualSpellingsGzippedOrNot) {
  expect_contents();
  gzip(train_images);
  gzip(test_labels);
  move(train_images, "emnist-digits-train-images-idx3-ubyte.gz");
  move(train_labels, "train-labels.idx1-ubyte.gz");  // Unpacked by a browser, but not renamed.
  move(test_images, "test_images_idx3_ubyte");
  move(test_labels, "T10K-LABELS.IDX1-UBYTE");
  write("._train-labels.idx1-ubyte.gz", "macOS metadata");
  expect_contents();
}

TEST_F(Mnist, ReadsTorchvisionsFolderWithBothPackedAndUnpackedFiles) {
  for (const std::string name : {train_images, train_labels, test_images, test_labels}) {
    write("MNIST/raw/" + name, read(name));
    gzip(name);
    move(name, "MNIST/raw/" + name + ".gz");
  }
  expect_contents();
  write(std::string("KMNIST/raw/") + train_images, "");
  EXPECT_TRUE(refuses([&] { load_dataset(folder()); }, "more than one dataset"));
}

TEST_F(Mnist, RefusesMissingFilesAndFolders) {
  std::filesystem::remove(folder() / test_labels);
  EXPECT_TRUE(refused(test_labels, "is missing"));
  EXPECT_TRUE(refuses([&] { load_dataset(folder() / "absent"); }, "absent: cannot be read as a data folder"));
  EXPECT_TRUE(refuses([&] { load_dataset(folder() / train_images); }, "Not a directory"));
  std::filesystem::create_directory(folder() / "empty");
  EXPECT_TRUE(refuses([&] { load_dataset(folder() / "empty"); }, "holds no dataset"));
}

TEST_F(Mnist, RefusesAFileCutAnywhere) {
  for (const bool packed : {false, true}) {
    write_all();
    if (packed) gzip(train_images);
    const std::string whole = read(train_images);
    for (std::size_t length = 0; length < whole.size(); ++length) {
      write(train_images, whole.substr(0, length));
      EXPECT_TRUE(refused(train_images, "is cut off")) << length;
    }
  }
}

TEST_F(Mnist, RefusesALargeGzipFileWithoutItsLastBytes) {
  write(train_images, idx({2, 200, 200}, std::string(80'000, 'a')));
  gzip(train_images);
  const std::string whole = read(train_images);
  for (std::size_t missing = 1; missing < 12; ++missing) {
    write(train_images, whole.substr(0, whole.size() - missing));
    EXPECT_TRUE(refused(train_images, "is cut off")) << missing;
  }
}

TEST_F(Mnist, RefusesAWrongChecksum) {
  gzip(train_images);
  std::string bytes = read(train_images);
  bytes[bytes.size() - 6] ^= 1;
  write(train_images, bytes);
  EXPECT_TRUE(refused(train_images, "is damaged"));
}

TEST_F(Mnist, NamesTheFileAndTheCause) {
  const std::vector<std::array<std::string, 3>> cases{
      {train_images, idx({2}, "\x01\x02"), "is mislabelled: it holds labels, not images"},
      {train_labels, idx({1, 1, 1}, "a"), "is mislabelled: it holds images, not labels"},
      {train_labels, idx({1, 1}, "a"), "has 2 dimensions"},
      {train_labels, "<!DOCTYPE html>", "is not in MNIST's format"},
      {train_labels, idx({3}, "\x01\x02\x03"), "holds 3 labels, but"},
      {train_labels, idx({2}, "\x01\x0a"), "sample 1 has label 10; labels must be 0 to 9"},
      {train_labels, idx({2}, "\x01\x02\x03"), "goes on after the 2 labels"},
      {train_images, idx({0, 2, 3}, ""), "holds no images"},
      {train_images, idx({2, 0, 3}, ""), "its header claims images of 0x3"},
      {train_images, idx({2, 0xffffffff, 0xffffffff}, ""), "its header claims images of 4294967295x"},
      {train_images, idx({0xffffffff, 28, 28}, "a"), "its header claims 4294967295 images"},
      {train_images, idx({5'000'000, 28, 28}, "a"), "is cut off: it holds 0 of the 5000000 images"},
      {test_images, idx({1, 3, 2}, "uvwxyz"), "holds images of 3x2, but the training images are 2x3"},
  };
  for (const auto& [name, bytes, cause] : cases) {
    write_all();
    write(name, bytes);
    EXPECT_TRUE(refused(name, cause));
  }
}

RC_GTEST_FIXTURE_PROP(Mnist, AnyChangeToAHeaderIsRefused, ()) {
  std::string bytes = read(train_images);
  bytes[*rc::gen::inRange<std::size_t>(0, 16)] ^= *rc::gen::nonZero<char>();
  write(train_images, bytes);
  RC_ASSERT(static_cast<bool>(refused(train_images, "")));
}

}  // namespace
}  // namespace lockstep
