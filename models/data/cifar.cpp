// A file has no header. Each record is a label and then the red, green and blue planes of a 32x32 image.
#include <algorithm>
#include <array>

#include "lib/text.hpp"
#include "models/data/formats.hpp"

namespace lockstep {
namespace {

constexpr ImageShape cifar_shape{3, 32, 32};
constexpr std::array train_names{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                 "data_batch_4.bin", "data_batch_5.bin"};
constexpr const char* test_name = "test_batch.bin";
/// In each of the six files as they are published.
constexpr std::size_t published_records = 10000;

/// Returns how many records it holds.
std::size_t append_file(const std::filesystem::path& path, Samples& samples) {
  InputFile file(path);
  const std::size_t record_bytes = 1 + cifar_shape.size();
  std::vector<std::uint8_t> labels;
  for (auto record = file.read(record_bytes); !record.empty(); record = file.read(record_bytes)) {
    check_label(file, labels.size(), record.front());
    if (record.size() < record_bytes) {
      file.reject("is cut off: after {} whole records, the last has {} of its {} bytes", labels.size(),
                  record.size(), record_bytes);
    }
    if (samples.pixels.size() >= max_file_bytes) {
      file.reject("takes the images over the limit of {}", format_size(max_file_bytes));
    }
    labels.push_back(record.front());
    samples.pixels.insert(samples.pixels.end(), record.begin() + 1, record.end());
  }
  if (labels.empty()) file.reject("is empty");
  samples.labels.insert(samples.labels.end(), labels.begin(), labels.end());
  return labels.size();
}

}  // namespace

bool holds_cifar(const DataFolder& folder) {
  return folder.has({test_name}) ||
         std::ranges::any_of(train_names, [&](const char* name) { return folder.has({name}); });
}

Dataset read_cifar(const DataFolder& folder) {
  Dataset dataset{.train = {cifar_shape}, .test = {cifar_shape}};
  std::vector<std::size_t> records;
  for (const char* name : train_names) records.push_back(append_file(folder.find({name}), dataset.train));
  records.push_back(append_file(folder.find({test_name}), dataset.test));

  // With no header, only the other files can show that one was cut between two records. A smaller set in
  // this format may have a test file of any length.
  const auto longest = std::max_element(records.begin(), records.end() - 1);
  for (std::size_t file = 0; file < records.size(); ++file) {
    const bool is_test = file == train_names.size();
    if (records[file] >= *longest || (is_test && *longest != published_records)) continue;
    refuse("{}: is cut off: it holds {} records, and {} holds {}",
           folder.find({is_test ? test_name : train_names.at(file)}).string(), records[file],
           train_names.at(longest - records.begin()), *longest);
  }
  return dataset;
}

}  // namespace lockstep
