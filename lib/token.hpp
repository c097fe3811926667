// A job's secret, and proofs of knowing it that do not reveal it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep {

using Proof = std::array<unsigned char, 16>;

/// 128 random bits, in hexadecimal.
std::string random_token();
std::uint64_t random_nonce();

/// Keyed BLAKE2b of a verifier's nonce and a message.
Proof prove(std::string_view token, std::uint64_t nonce, const void* message = nullptr,
            std::size_t bytes = 0);
/// Compares in constant time.
bool same_proof(const Proof& a, const Proof& b);

}  // namespace lockstep
