#include "array.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <string>

namespace lockstep::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct KnownType {
  Code code;
  DataType type;
};
constexpr std::array<KnownType, 14> known_types{{{Code::Float, DataType::float32},
                                                 {Code::Float, DataType::float64},
                                                 {Code::Float, DataType::float16},
                                                 {Code::Bfloat, DataType::bfloat16},
                                                 {Code::Int, DataType::int64},
                                                 {Code::Int, DataType::int32},
                                                 {Code::Int, DataType::int16},
                                                 {Code::Int, DataType::int8},
                                                 {Code::UInt, DataType::uint64},
                                                 {Code::UInt, DataType::uint32},
                                                 {Code::UInt, DataType::uint16},
                                                 {Code::UInt, DataType::uint8},
                                                 {Code::Float8_E4M3FN, DataType::float8_e4m3},
                                                 {Code::Float8_E5M2, DataType::float8_e5m2}}};

/// Of the real and imaginary parts, for a complex number.
std::optional<DataType> type_of(nb::dlpack::dtype dtype) {
  const bool is_complex = Code{dtype.code} == Code::Complex;
  const Code code = is_complex ? Code::Float : Code{dtype.code};
  const std::size_t bits = is_complex ? dtype.bits / 2 : dtype.bits;
  for (const KnownType& known : known_types) {
    if (known.code == code && 8 * size_of(known.type) == bits && dtype.lanes == 1) return known.type;
  }
  return std::nullopt;
}

/// The place of `name` among the names of an enum's values.
template <class Enum, std::size_t count>
Enum value_named(const char* what, std::string_view name, const std::array<std::string_view, count>& names) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string reason = std::string("there is no ") + what + " '" + std::string(name) + "'; choose from";
  for (const std::string_view known : names) (reason += known == names.front() ? " " : ", ") += known;
  refuse(reason);
}

bool is_c_contiguous(const nb::ndarray<nb::ro>& array) {
  std::int64_t expected = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) != 1 && array.stride(axis) != expected) return array.size() == 0;
    expected *= static_cast<std::int64_t>(array.shape(axis));
  }
  return true;
}

/// PyTorch can conjugate or negate a tensor by a flag, which DLPack does not carry.
bool has_pending_sign(nb::handle object) {
  return nb::hasattr(object, "is_neg") &&
         (object.attr("is_neg")().is(Py_True) || object.attr("is_conj")().is(Py_True));
}

nb::ndarray<nb::ro> import_array(nb::handle object, Array::Use use) {
  if (!PyCapsule_CheckExact(object.ptr()) && has_pending_sign(object))
    refuse("a tensor's memory is not its values; pass its resolve_conj().resolve_neg()");
  if (nb::ndarray<> writable; use == Array::Use::write && nb::try_cast(object, writable, false))
    return nb::ndarray<nb::ro>(writable);
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(object, array, false)) {
    refuse(std::string("cannot use this ") + nb::inst_name(object).c_str() +
           ": give an array of numbers in this machine's byte order, with DLPack or the buffer protocol");
  }
  if (use == Array::Use::write) refuse("an array that the call would write is read-only");
  return array;
}

}  // namespace

Array::Array(nb::handle object, Use use) {
  if (object.is_none()) return;
  array_ = import_array(object, use);
  // Another rank's array may be in another order, so no other order can be sent as it lies.
  if (!is_c_contiguous(array_)) refuse("an array is not contiguous in C order; pass a copy that is");
  const int device = array_.device_type();
  const bool is_on_gpu = device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  if (!is_on_gpu && device != nb::device::cpu::value && device != nb::device::cuda_host::value)
    refuse("an array is neither in host memory nor on a CUDA device");
  const std::size_t bits = std::size_t{array_.dtype().bits} * array_.dtype().lanes;
  if (bits % 8 != 0) refuse("an array's elements are not whole bytes");
  const DataType type = type_of(array_.dtype()).value_or(DataType::uint8);
  parts_of_element_ = bits / 8 / size_of(type);
  buffer_ = Buffer(const_cast<void*>(array_.data()), elements() * parts_of_element_, type,
                   is_on_gpu ? Memory::device : Memory::host);
}

std::vector<std::size_t> Array::scaled(std::vector<std::size_t> counts) const {
  // One that would overflow is still far too large, and the library refuses it.
  const std::size_t most = std::numeric_limits<std::size_t>::max() / parts_of_element_;
  for (std::size_t& count : counts) count = std::min(count, most) * parts_of_element_;
  return counts;
}

Op Array::op(std::string_view name) const {
  constexpr std::array<std::string_view, 8> names{"sum",     "product", "min",    "max",
                                                  "average", "bit_and", "bit_or", "bit_xor"};
  const Op op = value_named<Op>("op", name, names);
  const Code code{array_.dtype().code};
  if (code == Code::Bool) {
    if (op == Op::average) refuse("booleans have no average");
    // A sum of bytes would give values that are no booleans, and 256 of them would be false.
    return op == Op::sum ? Op::max : op;
  }
  if (exists() && !type_of(array_.dtype())) refuse("elements of this type can be moved, but not reduced");
  if (code == Code::Complex && op != Op::sum && op != Op::average)
    refuse("complex numbers take only sum and average");
  return op;
}

void Array::require_type_of(const Array& other) const {
  if (exists() && other.exists() && array_.dtype() != other.array_.dtype())
    refuse("the input and the output have different types");
}

void Array::require_device(std::optional<int> device) const {
  if (buffer_.memory() == Memory::device && device && *device != array_.device_id()) {
    refuse("an array is on GPU " + std::to_string(array_.device_id()) + ", but the communicator is on GPU " +
           std::to_string(*device));
  }
}

Compression compression_named(std::string_view name) {
  return value_named<Compression>("compression", name,
                                  std::array<std::string_view, 3>{"none", "float16", "bfloat16"});
}

}  // namespace lockstep::python
