#pragma once

#include <openssl/core.h>

namespace seawall::inspector {

// Loads the OpenSSL provider that has key_schedule.hpp and key_share.hpp, and returns the property query that
// prefers it. A system that allows only FIPS providers does not use it. Throws Error.
const char* load_provider();

// For the provider's parts.
inline constexpr const char* kProviderProperty = "provider=seawall";

OSSL_DISPATCH dispatch(int id, auto* function) {
  return {id, reinterpret_cast<void (*)()>(function)};
}

}  // namespace seawall::inspector
