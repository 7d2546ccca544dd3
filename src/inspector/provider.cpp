#include "inspector/provider.hpp"

#include <openssl/core_dispatch.h>
#include <openssl/provider.h>

#include <array>

#include "inspector/key_schedule.hpp"
#include "inspector/key_share.hpp"
#include "seawall/base/error.hpp"

namespace seawall::inspector {
namespace {

const OSSL_ALGORITHM* list_algorithms(void*, int operation, int* no_cache) {
  *no_cache = 0;
  return operation == OSSL_OP_KDF ? key_schedule_algorithms() : key_share_algorithms(operation);
}

int list_capabilities(void*, const char* capability, OSSL_CALLBACK* callback, void* argument) {
  return key_share_capabilities(capability, callback, argument) ? 1 : 0;
}

OSSL_PROVIDER* add_provider() {
  // Outside the provider's start, in which OpenSSL may hold its locks.
  static void* const context = borrow_default_x25519();
  const auto start = [](const OSSL_CORE_HANDLE*, const OSSL_DISPATCH*, const OSSL_DISPATCH** out,
                        void** own_context) {
    static const std::array functions{dispatch(OSSL_FUNC_PROVIDER_QUERY_OPERATION, list_algorithms),
                                      dispatch(OSSL_FUNC_PROVIDER_GET_CAPABILITIES, list_capabilities),
                                      OSSL_DISPATCH{}};
    *out = functions.data();
    *own_context = context;
    return 1;
  };
  constexpr int keeping_the_default = 1;
  if (OSSL_PROVIDER_add_builtin(nullptr, "seawall", start) != 1) return nullptr;
  return OSSL_PROVIDER_try_load(nullptr, "seawall", keeping_the_default);
}

}  // namespace

const char* load_provider() {
  static const OSSL_PROVIDER* const provider = add_provider();
  if (provider == nullptr) throw Error{"OpenSSL cannot load a provider"};
  return "?provider=seawall";
}

}  // namespace seawall::inspector
