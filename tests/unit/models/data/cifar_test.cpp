#include "models/data/dataset.hpp"
#include "models/files.hpp"

namespace lockstep {
namespace {

std::string record(char label) {
  return label + std::string(1024, 'r') + std::string(1024, 'g') + std::string(1024, 'b');
}

class Cifar : public FileTest {
 protected:
  void SetUp() override {
    FileTest::SetUp();
    for (char file = 1; file <= 5; ++file) {
      write("cifar-10-batches-bin/data_batch_" + std::to_string(file) + ".bin", record(file) + record(0));
    }
    write(test_file, record(9));
  }

  [[nodiscard]] testing::AssertionResult refused(const std::string& words) const {
    return refuses([&] { load_dataset(folder()); }, words);
  }

  static constexpr const char* test_file = "cifar-10-batches-bin/test_batch.bin";
};

TEST_F(Cifar, ReadsFiveTrainingFilesInOrderAsPlanes) {
  const Dataset dataset = load_dataset(folder());
  EXPECT_EQ(dataset.train.shape, (ImageShape{3, 32, 32}));
  EXPECT_EQ(dataset.train.labels, (std::vector<std::uint8_t>{1, 0, 2, 0, 3, 0, 4, 0, 5, 0}));
  EXPECT_EQ(dataset.train.pixels.size(), 10U * 3072);
  EXPECT_EQ(dataset.test.labels, (std::vector<std::uint8_t>{9}));
  EXPECT_EQ(std::string(dataset.test.pixels.begin(), dataset.test.pixels.end()), record(9).substr(1));
}

TEST_F(Cifar, NamesTheFileAndTheCause) {
  write(test_file, record(1) + record(2).substr(0, 100));
  EXPECT_TRUE(
      refused("test_batch.bin: is cut off: after 1 whole records, the last has 100 of its 3073 bytes"));
  write(test_file, record(1) + record(10));
  EXPECT_TRUE(refused("test_batch.bin: sample 1 has label 10"));
  write(test_file, "");
  EXPECT_TRUE(refused("test_batch.bin: is empty"));
  std::filesystem::remove(folder() / "cifar-10-batches-bin/data_batch_4.bin");
  EXPECT_TRUE(refused("data_batch_4.bin: is missing"));
  write("MNIST/raw/t10k-labels-idx1-ubyte", "");
  EXPECT_TRUE(refused("more than one dataset"));
}

TEST_F(Cifar, RefusesAFileThatIsCutBetweenTwoRecords) {
  write("cifar-10-batches-bin/data_batch_1.bin", record(1));
  EXPECT_TRUE(refused("data_batch_1.bin: is cut off: it holds 1 records, and data_batch_2.bin holds 2"));

  // Files of zeros are valid, and take no room on the disk.
  const auto resize = [&](const std::string& name, std::size_t records) {
    std::filesystem::resize_file(folder() / "cifar-10-batches-bin" / name, records * record(0).size());
  };
  for (int file = 1; file <= 5; ++file) resize("data_batch_" + std::to_string(file) + ".bin", 10000);
  resize("test_batch.bin", 9999);
  EXPECT_TRUE(refused("test_batch.bin: is cut off: it holds 9999 records"));
}

}  // namespace
}  // namespace lockstep
