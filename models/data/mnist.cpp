// An IDX file is two zero bytes, a type code, the number of dimensions, each dimension as a big-endian
// 32-bit number, and then the values.
#include <algorithm>

#include "lib/text.hpp"
#include "models/data/formats.hpp"

namespace lockstep {
namespace {

constexpr std::uint8_t unsigned_byte_code = 0x08;
constexpr std::uint64_t max_image_side = 4096;

struct Contents {
  const char* noun;
  std::uint8_t dimensions;
};
constexpr Contents image_file{"images", 3};
constexpr Contents label_file{"labels", 1};

enum class Part { train, test };

DataFolder::Names file_names(Part part, Contents contents) {
  const std::string ending = fmt::format("-{}-idx{}-ubyte", contents.noun, contents.dimensions);
  if (part == Part::train) return {"train" + ending};
  return {"t10k" + ending, "test" + ending};
}

std::vector<std::uint8_t> read_header_bytes(InputFile& file, std::size_t count) {
  auto bytes = file.read(count);
  if (bytes.size() < count) file.reject("is cut off inside its header");
  return bytes;
}

std::vector<std::uint64_t> read_dimensions(InputFile& file, Contents wanted) {
  const auto magic = read_header_bytes(file, 4);
  if (magic[0] != 0 || magic[1] != 0 || magic[2] != unsigned_byte_code) {
    file.reject("is not in MNIST's format: it starts with {:02x}{:02x}{:02x}{:02x}, not 000008{:02x}",
                magic[0], magic[1], magic[2], magic[3], wanted.dimensions);
  }
  if (magic[3] != wanted.dimensions) {
    for (const Contents other : {image_file, label_file}) {
      if (magic[3] == other.dimensions)
        file.reject("is mislabelled: it holds {}, not {}", other.noun, wanted.noun);
    }
    file.reject("has {} dimensions, but {} have {}", magic[3], wanted.noun, wanted.dimensions);
  }
  std::vector<std::uint64_t> dimensions(wanted.dimensions);
  for (std::uint64_t& dimension : dimensions) {
    for (const std::uint8_t byte : read_header_bytes(file, 4)) dimension = dimension << 8 | byte;
  }
  return dimensions;
}

std::vector<std::uint8_t> read_items(InputFile& file, Contents contents, std::uint64_t count,
                                     std::uint64_t item_bytes) {
  if (count == 0) file.reject("holds no {}", contents.noun);
  const std::uint64_t bytes = count * item_bytes;
  if (bytes > max_file_bytes) {
    file.reject("its header claims {} {} ({}); the limit is {}", count, contents.noun, format_size(bytes),
                format_size(max_file_bytes));
  }
  auto values = file.read(bytes);
  if (values.size() < bytes) {
    file.reject("is cut off: it holds {} of the {} {} that its header claims", values.size() / item_bytes,
                count, contents.noun);
  }
  if (!file.at_end()) file.reject("goes on after the {} {} that its header claims", count, contents.noun);
  return values;
}

Samples read_images(const std::filesystem::path& path) {
  InputFile file(path);
  const auto dimensions = read_dimensions(file, image_file);
  const std::uint64_t height = dimensions[1];
  const std::uint64_t width = dimensions[2];
  if (std::min(height, width) == 0 || std::max(height, width) > max_image_side) {
    file.reject("its header claims images of {}x{}; each side must be 1 to {}", height, width,
                max_image_side);
  }
  return {.shape = {1, static_cast<int>(height), static_cast<int>(width)},
          .pixels = read_items(file, image_file, dimensions[0], height * width)};
}

Samples read_part(const DataFolder& folder, Part part) {
  const auto images_path = folder.find(file_names(part, image_file));
  InputFile file(folder.find(file_names(part, label_file)));
  Samples samples = read_images(images_path);
  samples.labels = read_items(file, label_file, read_dimensions(file, label_file)[0], 1);
  const std::size_t image_count = samples.pixels.size() / samples.shape.size();
  if (samples.size() != image_count) {
    file.reject("holds {} labels, but {} holds {} images", samples.size(), images_path.string(), image_count);
  }
  for (std::size_t sample = 0; sample < samples.size(); ++sample)
    check_label(file, sample, samples.labels[sample]);
  return samples;
}

}  // namespace

bool holds_mnist(const DataFolder& folder) {
  return std::ranges::any_of(std::initializer_list<Part>{Part::train, Part::test}, [&](Part part) {
    return folder.has(file_names(part, image_file)) || folder.has(file_names(part, label_file));
  });
}

Dataset read_mnist(const DataFolder& folder) {
  Dataset dataset{.train = read_part(folder, Part::train), .test = read_part(folder, Part::test)};
  const ImageShape train = dataset.train.shape;
  const ImageShape test = dataset.test.shape;
  if (test != train) {
    refuse("{}: holds images of {}x{}, but the training images are {}x{}",
           folder.find(file_names(Part::test, image_file)).string(), test.height, test.width, train.height,
           train.width);
  }
  return dataset;
}

}  // namespace lockstep
