#include "lib/token.hpp"

#include <sodium.h>

#include "lib/fail.hpp"

namespace lockstep {
namespace {

void start_sodium() {
  static const int status = sodium_init();
  if (status < 0) fail(ErrorCode::aborted, "libsodium found no source of random numbers");
}

}  // namespace

std::uint64_t random_nonce() {
  start_sodium();
  std::uint64_t nonce = 0;
  randombytes_buf(&nonce, sizeof nonce);
  return nonce;
}

std::string random_token() { return fmt::format("{:016x}{:016x}", random_nonce(), random_nonce()); }

Proof prove(std::string_view token, std::uint64_t nonce, const void* message, std::size_t bytes) {
  start_sodium();
  // BLAKE2b keys have a maximum length and tokens do not.
  std::array<unsigned char, crypto_generichash_KEYBYTES> key{};
  crypto_generichash(key.data(), key.size(), reinterpret_cast<const unsigned char*>(token.data()),
                     token.size(), nullptr, 0);
  Proof proof{};
  crypto_generichash_state state;
  crypto_generichash_init(&state, key.data(), key.size(), proof.size());
  crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(&nonce), sizeof nonce);
  crypto_generichash_update(&state, static_cast<const unsigned char*>(message), bytes);
  crypto_generichash_final(&state, proof.data(), proof.size());
  return proof;
}

bool same_proof(const Proof& a, const Proof& b) { return sodium_memcmp(a.data(), b.data(), a.size()) == 0; }

}  // namespace lockstep
