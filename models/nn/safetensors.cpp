#include "models/nn/safetensors.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "lib/aligned_memory.hpp"
#include "lib/kernels/narrow_float.hpp"
#include "lib/text.hpp"
#include "models/data/input_file.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr std::uint64_t max_header_bytes = 16 << 20;
constexpr const char* metadata_key = "__metadata__";

template <class Stored>
float cast_to_float(Stored value) {
  return static_cast<float>(value);
}

template <class Stored, float (*to_float)(Stored) = cast_to_float<Stored>>
void convert(const std::byte* bytes, std::span<float> out) {
  for (float& value : out) {
    Stored stored{};
    std::memcpy(&stored, bytes, sizeof stored);
    value = to_float(stored);
    bytes += sizeof stored;
  }
}

struct StoredType {
  std::string_view name;
  std::uint64_t bytes;
  void (*convert)(const std::byte*, std::span<float>);
};

constexpr std::array types{
    StoredType{"F32", 4, convert<float>},
    StoredType{"F64", 8, convert<double>},
    StoredType{"F16", 2, convert<std::uint16_t, Float16Format::widen>},
    StoredType{"BF16", 2, convert<std::uint16_t, BFloat16Format::widen>},
    StoredType{"I64", 8, convert<std::int64_t>},
};

const StoredType* find_type(std::string_view name) {
  const auto* type = std::ranges::find(types, name, &StoredType::name);
  return type == types.end() ? nullptr : type;
}

struct Entry {
  StoredTensor tensor;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

Json read_header(InputFile& file) {
  const auto prefix = file.read(sizeof(std::uint64_t));
  if (prefix.size() < sizeof(std::uint64_t)) file.reject("is cut off inside its header");
  std::uint64_t length = 0;
  std::memcpy(&length, prefix.data(), sizeof length);
  if (length > max_header_bytes) {
    const std::string start(prefix.begin(), prefix.end());
    if (start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02")) {
      file.reject("looks like a file of torch.save; write one with safetensors.torch.save_file instead");
    }
    if (start == "version ") file.reject("looks like a Git LFS pointer; fetch the file with git lfs pull");
    file.reject("is not a safetensors file: it claims a header of {} bytes, and the limit is {}", length,
                format_size(max_header_bytes));
  }
  const auto text = file.read(length);
  if (text.size() < length) file.reject("is cut off inside its header");
  Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) file.reject("is not a safetensors file: its header is not a JSON object");
  return header;
}

std::vector<std::int64_t> read_sizes(const InputFile& file, const std::string& name, const Json& fields,
                                     const char* key) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item.get<std::uint64_t>() <= max_file_bytes;
  };
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    file.reject("tensor '{}' needs \"{}\" as a list of whole numbers from 0 to {}", name, key,
                max_file_bytes);
  }
  return list->get<std::vector<std::int64_t>>();
}

Entry read_entry(const InputFile& file, const std::string& name, const Json& fields) {
  const auto dtype = fields.find("dtype");
  if (dtype == fields.end() || !dtype->is_string()) file.reject("tensor '{}' has no \"dtype\"", name);
  StoredTensor tensor{name, dtype->get<std::string>(), read_sizes(file, name, fields, "shape")};
  const StoredType* type = find_type(tensor.dtype);
  if (type == nullptr) {
    file.reject("tensor '{}' has type {}; the choices are F32, F64, F16, BF16 and I64", name, tensor.dtype);
  }
  // A double cannot wrap, and is exact up to the limit.
  auto bytes = static_cast<double>(type->bytes);
  for (const std::int64_t size : tensor.shape) bytes *= static_cast<double>(size);
  const auto offsets = read_sizes(file, name, fields, "data_offsets");
  if (offsets.size() != 2 || static_cast<double>(offsets[1] - offsets[0]) != bytes) {
    file.reject("tensor '{}' needs {} bytes for its shape and type, which its offsets do not give", name,
                bytes);
  }
  return {std::move(tensor), static_cast<std::uint64_t>(offsets[0]), static_cast<std::uint64_t>(offsets[1])};
}

/// In the order of their bytes, which they cover once.
std::vector<Entry> read_entries(const InputFile& file, const Json& header) {
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() != metadata_key) entries.push_back(read_entry(file, item.key(), item.value()));
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  std::uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      file.reject("tensor '{}' starts at byte {}, but those before it end at {}", entry.tensor.name,
                  entry.begin, covered);
    }
    covered = entry.end;
  }
  return entries;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) {
  InputFile file(path);
  const Json header = read_header(file);
  if (const auto found = header.find(metadata_key); found != header.end() && found->is_object()) {
    for (const auto& item : found->items()) {
      if (item.value().is_string()) metadata_.emplace(item.key(), item.value().get<std::string>());
    }
  }
  std::vector<Entry> entries = read_entries(file, header);
  const std::uint64_t bytes = entries.empty() ? 0 : entries.back().end;
  data_ = file.read(bytes);
  if (data_.size() < bytes) {
    file.reject("is cut off: it holds {} of the {} bytes of tensors that its header claims", data_.size(),
                bytes);
  }
  if (!file.at_end()) file.reject("goes on after the {} bytes of tensors that its header claims", bytes);
  for (Entry& entry : entries) {
    entry.tensor.bytes = std::as_bytes(std::span(data_)).subspan(entry.begin, entry.end - entry.begin);
    tensors_.push_back(std::move(entry.tensor));
  }
}

void convert_to_float(const StoredTensor& tensor, std::span<float> out) {
  find_type(tensor.dtype)->convert(tensor.bytes.data(), out);
}

std::string encode_safetensors(const std::vector<StoredTensor>& tensors,
                               const std::map<std::string, std::string>& metadata) {
  Json header;
  header[metadata_key] = metadata;
  std::size_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    const std::array offsets{end, end + tensor.bytes.size()};
    header[tensor.name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", offsets}};
    end = offsets[1];
  }
  std::string text = header.dump();
  const std::uint64_t length = round_up(text.size(), sizeof length);
  text.resize(length, ' ');
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  bytes.reserve(bytes.size() + length + end);
  bytes += text;
  for (const StoredTensor& tensor : tensors) {
    bytes.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  }
  return bytes;
}

}  // namespace lockstep
