// The safetensors format: a 64-bit length, that much JSON which describes the tensors, then their bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

struct StoredTensor {
  std::string name;
  std::string dtype;  ///< As the format spells it: "F32", "I64".
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
};

/// A file in memory. Each tensor's bytes are checked to fit its shape and type.
class SafetensorsFile {
 public:
  /// Refuses a file that is cut off, damaged or of another format, naming it and the cause.
  explicit SafetensorsFile(const std::filesystem::path& path);
  SafetensorsFile(const SafetensorsFile&) = delete;
  SafetensorsFile& operator=(const SafetensorsFile&) = delete;
  ~SafetensorsFile() = default;

  [[nodiscard]] const std::vector<StoredTensor>& tensors() const { return tensors_; }
  /// Its entries that are texts, as the format says that all are.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const { return metadata_; }

 private:
  std::vector<std::uint8_t> data_;
  std::vector<StoredTensor> tensors_;
  std::map<std::string, std::string> metadata_;
};

/// For a tensor that was read from a file. `out` must be of its size.
void convert_to_float(const StoredTensor& tensor, std::span<float> out);

/// The bytes of a file that holds the tensors in this order.
std::string encode_safetensors(const std::vector<StoredTensor>& tensors,
                               const std::map<std::string, std::string>& metadata);

}  // namespace lockstep
