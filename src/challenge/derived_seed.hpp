#pragma once

#include "base/hash.hpp"
#include "challenge/passes.hpp"

namespace seawall::challenge {

enum class SeedPurpose : std::uint8_t { cookies = 1, loop_probes };

// A fleet shares the keys of its passes, so its nodes all derive the same seed.
inline Seed derive_seed(const PassKeys::Secret& secret, SeedPurpose purpose) {
  const Seed key{Be64::load(secret.data()) ^ Be64::load(&secret[16]),
                 Be64::load(&secret[8]) ^ Be64::load(&secret[24])};
  return key.derive(static_cast<std::uint64_t>(purpose));
}

}  // namespace seawall::challenge
