#pragma once

#include <openssl/core.h>

namespace seawall::inspector {

// OpenSSL 3 builds several objects and copies each input for every step of TLS 1.3's key schedule, which
// takes an eighth of a handshake. This KDF takes those steps directly, with OpenSSL's hashes.
const OSSL_ALGORITHM* key_schedule_algorithms();

}  // namespace seawall::inspector
