#include "inspector/key_schedule.hpp"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

#include <algorithm>
#include <array>

#include "base/bytes.hpp"
#include "base/handle.hpp"
#include "inspector/provider.hpp"

namespace seawall::inspector {
namespace {

class Hash {
 public:
  explicit Hash(const char* name) : digest_(EVP_MD_fetch(nullptr, name, nullptr)) {}

  std::size_t size() const { return digest_ ? static_cast<std::size_t>(EVP_MD_get_size(digest_.get())) : 0; }

  bool of(std::initializer_list<Bytes> parts, std::uint8_t* out) {
    const auto add = [&](Bytes part) {
      return EVP_DigestUpdate(context_.get(), part.data(), part.size()) == 1;
    };
    return context_ && EVP_DigestInit_ex2(context_.get(), digest_.get(), nullptr) == 1 &&
           std::ranges::all_of(parts, add) && EVP_DigestFinal_ex(context_.get(), out, nullptr) == 1;
  }

  // RFC 2104, for a key of at most size(). `out` may be the key.
  bool hmac(Bytes key, Bytes text, std::uint8_t* out) {
    std::array<std::uint8_t, 128> padded{};
    std::ranges::copy(key, padded.begin());
    const Bytes block = Bytes{padded}.first(static_cast<std::size_t>(EVP_MD_get_block_size(digest_.get())));
    for (std::uint8_t& byte : padded) byte ^= 0x36;
    const bool has_inner = of({block, text}, out);
    for (std::uint8_t& byte : padded) byte ^= 0x36 ^ 0x5c;
    const bool has_outer = has_inner && of({block, {out, size()}}, out);
    explicit_bzero(padded.data(), padded.size());
    return has_outer;
  }

 private:
  Handle<EVP_MD, EVP_MD_free> digest_;
  Handle<EVP_MD_CTX, EVP_MD_CTX_free> context_{EVP_MD_CTX_new()};
};

// The parameters of EVP_KDF-TLS13_KDF(7).
struct Step {
  // False unless this provider can take it.
  bool read(const OSSL_PARAM* parameters, std::size_t size) {
    for (; parameters != nullptr && parameters->key != nullptr; ++parameters) {
      if (!take(*parameters)) return false;
    }
    return hash != nullptr && hash->size() > 0 && prefix.size() + label.size() <= UINT8_MAX &&
           (mode == EVP_KDF_HKDF_MODE_EXPAND_ONLY
                ? key.size() == hash->size() && size <= hash->size() && data.size() <= hash->size()
                : mode == EVP_KDF_HKDF_MODE_EXTRACT_ONLY && size == hash->size() &&
                      (salt.empty() || salt.size() == size));
  }

  bool take(const OSSL_PARAM& parameter) {
    thread_local Hash sha256{OSSL_DIGEST_NAME_SHA2_256};
    thread_local Hash sha384{OSSL_DIGEST_NAME_SHA2_384};
    const std::string_view name = parameter.key;
    const Bytes value{static_cast<const std::uint8_t*>(parameter.data), parameter.data_size};
    if (name == OSSL_KDF_PARAM_MODE) return OSSL_PARAM_get_int(&parameter, &mode) == 1;
    if (name == OSSL_KDF_PARAM_DIGEST) {
      if (as_text(value) == OSSL_DIGEST_NAME_SHA2_256) hash = &sha256;
      if (as_text(value) == OSSL_DIGEST_NAME_SHA2_384) hash = &sha384;
      return true;
    }
    Bytes* input = name == OSSL_KDF_PARAM_KEY      ? &key
                   : name == OSSL_KDF_PARAM_PREFIX ? &prefix
                   : name == OSSL_KDF_PARAM_LABEL  ? &label
                   : name == OSSL_KDF_PARAM_DATA   ? &data
                   : name == OSSL_KDF_PARAM_SALT   ? &salt
                                                   : nullptr;
    if (input != nullptr) *input = value;
    return input != nullptr && !(input == &key && value.empty());
  }

  // HKDF-Expand-Label (RFC 8446 7.1), for at most one hash's worth. It writes a whole one.
  bool expand(Bytes secret, Bytes context, std::size_t size, std::uint8_t* out) const {
    std::array<std::uint8_t, 5 + UINT8_MAX + EVP_MAX_MD_SIZE> info;
    std::uint8_t* end = info.data();
    for (const std::size_t byte : {std::size_t{0}, size, prefix.size() + label.size()})
      *end++ = static_cast<std::uint8_t>(byte);
    end = std::ranges::copy(label, std::ranges::copy(prefix, end).out).out;
    *end++ = static_cast<std::uint8_t>(context.size());
    end = std::ranges::copy(context, end).out;
    *end++ = 1;
    return hash->hmac(secret, {info.data(), end}, out);
  }

  // The next secret of the schedule. The salt is the one before it, and an input that is left out is zeros.
  bool extract(std::uint8_t* out) const {
    constexpr std::array<std::uint8_t, EVP_MAX_MD_SIZE> zeros{};
    const Bytes derived{out, salt.size()};
    return (salt.empty() || (hash->of({}, out) && expand(salt, derived, salt.size(), out))) &&
           hash->hmac(derived, key.empty() ? Bytes{zeros}.first(hash->size()) : key, out);
  }

  Hash* hash = nullptr;
  int mode = 0;
  Bytes key, salt, prefix, label, data;
};

int derive_elsewhere(std::uint8_t* out, std::size_t size, const OSSL_PARAM* parameters) {
  const Handle<EVP_KDF, EVP_KDF_free> kdf{
      EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_TLS1_3_KDF, "provider!=seawall")};
  const Handle<EVP_KDF_CTX, EVP_KDF_CTX_free> context{EVP_KDF_CTX_new(kdf.get())};
  return context ? EVP_KDF_derive(context.get(), out, size, parameters) : 0;
}

// libssl gives all parameters in this call, so a context holds nothing.
int derive(void*, std::uint8_t* out, std::size_t size, const OSSL_PARAM* parameters) {
  Step step;
  if (!step.read(parameters, size)) return derive_elsewhere(out, size, parameters);
  std::array<std::uint8_t, EVP_MAX_MD_SIZE> secret{};
  const bool is_done = step.mode == EVP_KDF_HKDF_MODE_EXPAND_ONLY
                           ? step.expand(step.key, step.data, size, secret.data())
                           : step.extract(secret.data());
  if (is_done) std::copy_n(secret.begin(), size, out);
  explicit_bzero(secret.data(), secret.size());
  return is_done ? 1 : 0;
}

}  // namespace

const OSSL_ALGORITHM* key_schedule_algorithms() {
  static char context;
  static const std::array functions{dispatch(
                                        OSSL_FUNC_KDF_NEWCTX, +[](void*) -> void* { return &context; }),
                                    dispatch(
                                        OSSL_FUNC_KDF_FREECTX, +[](void*) {}),
                                    dispatch(OSSL_FUNC_KDF_DERIVE, derive), OSSL_DISPATCH{}};
  static const std::array<OSSL_ALGORITHM, 2> algorithms{
      {{OSSL_KDF_NAME_TLS1_3_KDF, kProviderProperty, functions.data()}}};
  return algorithms.data();
}

}  // namespace seawall::inspector
