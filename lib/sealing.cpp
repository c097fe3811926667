#include "lib/sealing.hpp"

#include <fmt/ranges.h>
#include <sodium.h>

#include <cstring>

#include "lib/fail.hpp"
#include "lib/token.hpp"

namespace lockstep {
namespace {

constexpr std::size_t nonce_bytes = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES;
constexpr std::size_t tag_bytes = crypto_aead_xchacha20poly1305_ietf_ABYTES;
static_assert(nonce_bytes + tag_bytes == seal_bytes);
constexpr int base64_variant = sodium_base64_VARIANT_ORIGINAL;

const unsigned char* readable(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* writable(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::array<Proof, 2> sealing_key(std::string_view token) {
  static_assert(sizeof(std::array<Proof, 2>) == crypto_aead_xchacha20poly1305_ietf_KEYBYTES);
  return {prove(token, 1, "sealing key", 11), prove(token, 2, "sealing key", 11)};
}

}  // namespace

std::string derive_name(std::string_view token, std::string_view label) {
  // A peer chooses the nonce of a proof but never its message, and none of those starts like this.
  const std::string message = std::string("derived name ").append(label);
  return fmt::format("{:02x}", fmt::join(prove(token, 0, message.data(), message.size()), ""));
}

std::string seal(std::string_view token, std::string_view label, std::string_view plain) {
  const auto key = sealing_key(token);
  std::string sealed(nonce_bytes + plain.size() + tag_bytes, '\0');
  randombytes_buf(sealed.data(), nonce_bytes);
  crypto_aead_xchacha20poly1305_ietf_encrypt(writable(sealed) + nonce_bytes, nullptr, readable(plain),
                                             plain.size(), readable(label), label.size(), nullptr,
                                             readable(sealed), reinterpret_cast<const unsigned char*>(&key));
  return sealed;
}

std::optional<std::string> unseal(std::string_view token, std::string_view label, std::string_view sealed) {
  if (sealed.size() < nonce_bytes + tag_bytes) return std::nullopt;
  const auto key = sealing_key(token);
  std::string plain(sealed.size() - nonce_bytes - tag_bytes, '\0');
  const int status = crypto_aead_xchacha20poly1305_ietf_decrypt(
      writable(plain), nullptr, nullptr, readable(sealed) + nonce_bytes, sealed.size() - nonce_bytes,
      readable(label), label.size(), readable(sealed), reinterpret_cast<const unsigned char*>(&key));
  return status == 0 ? std::optional(std::move(plain)) : std::nullopt;
}

std::string to_base64(std::string_view bytes) {
  std::string text(sodium_base64_encoded_len(bytes.size(), base64_variant), '\0');
  sodium_bin2base64(text.data(), text.size(), readable(bytes), bytes.size(), base64_variant);
  text.pop_back();
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  std::size_t length = 0;
  if (sodium_base642bin(writable(bytes), bytes.size(), text.data(), text.size(), nullptr, &length, nullptr,
                        base64_variant) != 0) {
    return std::nullopt;
  }
  bytes.resize(length);
  return bytes;
}

}  // namespace lockstep
