#include "inspector/key_share.hpp"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/params.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <sodium/crypto_scalarmult_curve25519.h>

#include <array>
#include <cstring>
#include <new>
#include <string_view>
#include <utility>
#include <vector>

#include "inspector/provider.hpp"

namespace seawall::inspector {
namespace {

// Written once, before the provider is loaded.
struct {
  OSSL_PROVIDER* provider = nullptr;
  const OSSL_DISPATCH* keys = nullptr;
  std::vector<OSSL_DISPATCH> own_keys;
  std::array<OSSL_ALGORITHM, 2> management{};
  std::array<OSSL_ALGORITHM, 2> exchange{};
} borrowed;

const OSSL_ALGORITHM* find_x25519(int operation) {
  int no_cache = 0;
  for (const OSSL_ALGORITHM* each = OSSL_PROVIDER_query_operation(borrowed.provider, operation, &no_cache);
       each != nullptr && each->algorithm_names != nullptr; ++each) {
    const std::string_view names = each->algorithm_names;
    if (names.substr(0, names.find(':')) == "X25519") return each;
  }
  return nullptr;
}

// The end of the table if there is none.
const OSSL_DISPATCH* key_function(int id) {
  const OSSL_DISPATCH* each = borrowed.keys;
  while (each->function_id != 0 && each->function_id != id) ++each;
  return each;
}

// sodium_init() is left out on purpose. This function needs none of its state, and in libsodium 1.0.18 it
// would switch from the precomputed table to a ladder that takes twice as long. Both take constant time.
bool fill_key_pair(void* key) {
  std::array<std::uint8_t, crypto_scalarmult_curve25519_SCALARBYTES> secret{};
  std::array<std::uint8_t, crypto_scalarmult_curve25519_BYTES> share{};
  const std::array parts{
      OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PRIV_KEY, secret.data(), secret.size()),
      OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, share.data(), share.size()),
      OSSL_PARAM_construct_end()};
  const auto import_key = OSSL_FUNC_keymgmt_import(key_function(OSSL_FUNC_KEYMGMT_IMPORT));
  const bool is_filled = RAND_priv_bytes(secret.data(), secret.size()) == 1 &&
                         crypto_scalarmult_curve25519_base(share.data(), secret.data()) == 0 &&
                         import_key(key, OSSL_KEYMGMT_SELECT_KEYPAIR, parts.data()) == 1;
  explicit_bzero(secret.data(), secret.size());
  return is_filled;
}

// libssl also generates empty keys, into which it puts the peer's share.
struct Generation {
  void* provider_context;
  bool is_of_pair;
};

void* begin_generation(void* provider_context, int selection, const OSSL_PARAM*) {
  return new (std::nothrow) Generation{provider_context, (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) != 0};
}

void* generate_key(void* context, OSSL_CALLBACK*, void*) {
  const Generation& generation = *static_cast<Generation*>(context);
  void* key = OSSL_FUNC_keymgmt_new(key_function(OSSL_FUNC_KEYMGMT_NEW))(generation.provider_context);
  if (key == nullptr || !generation.is_of_pair || fill_key_pair(key)) return key;
  OSSL_FUNC_keymgmt_free(key_function(OSSL_FUNC_KEYMGMT_FREE))(key);
  return nullptr;
}

void end_generation(void* context) {
  delete static_cast<Generation*>(context);
}

// libssl names the group, of which there is only one.
int set_generation_parameters(void*, const OSSL_PARAM*) {
  return 1;
}

const OSSL_PARAM* list_generation_parameters(void*, void*) {
  static const std::array parameters{OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, nullptr, 0),
                                     OSSL_PARAM_construct_end()};
  return parameters.data();
}

}  // namespace

void* borrow_default_x25519() {
  // Asking before the system's configuration is read would turn the default provider on.
  OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, nullptr);
  if (OSSL_PROVIDER_available(nullptr, "default") != 1) return nullptr;
  borrowed.provider = OSSL_PROVIDER_load(nullptr, "default");
  if (borrowed.provider == nullptr) return nullptr;
  const OSSL_ALGORITHM* management = find_x25519(OSSL_OP_KEYMGMT);
  const OSSL_ALGORITHM* exchange = find_x25519(OSSL_OP_KEYEXCH);
  if (management == nullptr || exchange == nullptr) return nullptr;

  borrowed.keys = management->implementation;
  borrowed.own_keys = {dispatch(OSSL_FUNC_KEYMGMT_GEN_INIT, begin_generation),
                       dispatch(OSSL_FUNC_KEYMGMT_GEN_SET_PARAMS, set_generation_parameters),
                       dispatch(OSSL_FUNC_KEYMGMT_GEN_SETTABLE_PARAMS, list_generation_parameters),
                       dispatch(OSSL_FUNC_KEYMGMT_GEN, generate_key),
                       dispatch(OSSL_FUNC_KEYMGMT_GEN_CLEANUP, end_generation)};
  // By name, since a later OpenSSL may add functions that would take a Generation for their own kind.
  for (const int id :
       {OSSL_FUNC_KEYMGMT_NEW, OSSL_FUNC_KEYMGMT_FREE, OSSL_FUNC_KEYMGMT_DUP, OSSL_FUNC_KEYMGMT_HAS,
        OSSL_FUNC_KEYMGMT_MATCH, OSSL_FUNC_KEYMGMT_VALIDATE, OSSL_FUNC_KEYMGMT_GET_PARAMS,
        OSSL_FUNC_KEYMGMT_GETTABLE_PARAMS, OSSL_FUNC_KEYMGMT_SET_PARAMS, OSSL_FUNC_KEYMGMT_SETTABLE_PARAMS,
        OSSL_FUNC_KEYMGMT_IMPORT, OSSL_FUNC_KEYMGMT_IMPORT_TYPES, OSSL_FUNC_KEYMGMT_EXPORT,
        OSSL_FUNC_KEYMGMT_EXPORT_TYPES}) {
    if (key_function(id)->function_id == 0) return nullptr;
    borrowed.own_keys.push_back(*key_function(id));
  }
  borrowed.own_keys.emplace_back();
  borrowed.management[0] = {management->algorithm_names, kProviderProperty, borrowed.own_keys.data()};
  borrowed.exchange[0] = {exchange->algorithm_names, kProviderProperty, exchange->implementation};
  return OSSL_PROVIDER_get0_provider_ctx(borrowed.provider);
}

const OSSL_ALGORITHM* key_share_algorithms(int operation) {
  return operation == OSSL_OP_KEYMGMT   ? borrowed.management.data()
         : operation == OSSL_OP_KEYEXCH ? borrowed.exchange.data()
                                        : nullptr;
}

bool key_share_capabilities(const char* capability, OSSL_CALLBACK* callback, void* argument) {
  if (borrowed.exchange[0].implementation == nullptr || std::string_view{capability} != "TLS-GROUP")
    return true;
  std::pair caller{callback, argument};
  const auto pass_x25519 = [](const OSSL_PARAM* group, void* to) {
    const char* algorithm = "";
    OSSL_PARAM_get_utf8_string_ptr(OSSL_PARAM_locate_const(group, OSSL_CAPABILITY_TLS_GROUP_ALG), &algorithm);
    const auto [function, its_argument] = *static_cast<decltype(caller)*>(to);
    return std::string_view{algorithm} == "X25519" ? function(group, its_argument) : 1;
  };
  return OSSL_PROVIDER_get_capabilities(borrowed.provider, capability, pass_x25519, &caller) == 1;
}

}  // namespace seawall::inspector
