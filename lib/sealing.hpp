// Names and values that only the holders of a job's token can make or read, for a store that others share.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

/// 32 hexadecimal digits that depend on both, and reveal neither.
std::string derive_name(std::string_view token, std::string_view label);

/// What seal() adds to a text: its nonce and its tag.
inline constexpr std::size_t seal_bytes = 40;

/// Encrypts and authenticates (XChaCha20-Poly1305). It opens only with the same token and label.
std::string seal(std::string_view token, std::string_view label, std::string_view plain);
std::optional<std::string> unseal(std::string_view token, std::string_view label, std::string_view sealed);

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace lockstep
