#pragma once

#include <openssl/core.h>

// OpenSSL takes longer to compute an X25519 public key than the exchange itself, and libsodium takes a third
// of that. This is the default provider's X25519, with its keys and its exchange, but for that one step.
namespace seawall::inspector {

// Call it once, before the others. It returns the context that the provider must have as its own. Where the
// system has turned the default provider off, that is null and the others offer nothing.
void* borrow_default_x25519();

const OSSL_ALGORITHM* key_share_algorithms(int operation);
// libssl uses a group only if the provider of its keys lists it.
bool key_share_capabilities(const char* capability, OSSL_CALLBACK* callback, void* argument);

}  // namespace seawall::inspector
