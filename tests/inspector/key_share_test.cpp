#include <gtest/gtest.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <sys/mman.h>

#include <fstream>
#include <set>

#include "base/descriptor.hpp"
#include "base/handle.hpp"
#include "inspector/provider.hpp"
#include "support/dice.hpp"

namespace seawall::test {
namespace {

using X25519Key = Handle<EVP_PKEY, EVP_PKEY_free>;
using X25519Bytes = std::array<std::uint8_t, 32>;

constexpr const char* kOpenSslsOwn = "provider=default";

X25519Key new_x25519_key() {
  return X25519Key{EVP_PKEY_Q_keygen(nullptr, inspector::load_provider(), "X25519")};
}

X25519Bytes part_of(const X25519Key& key, decltype(EVP_PKEY_get_raw_public_key) get) {
  X25519Bytes part{};
  std::size_t size = part.size();
  EXPECT_EQ(get(key.get(), part.data(), &size), 1);
  return part;
}

std::optional<X25519Bytes> shared_secret(const X25519Key& key, const X25519Bytes& share, const char* query) {
  const X25519Key peer{EVP_PKEY_new_raw_public_key_ex(nullptr, "X25519", query, share.data(), share.size())};
  const Handle<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context{
      EVP_PKEY_CTX_new_from_pkey(nullptr, key.get(), query)};
  X25519Bytes secret{};
  std::size_t size = secret.size();
  if (EVP_PKEY_derive_init(context.get()) == 1 && EVP_PKEY_derive_set_peer(context.get(), peer.get()) == 1 &&
      EVP_PKEY_derive(context.get(), secret.data(), &size) == 1)
    return secret;
  ERR_clear_error();
  return std::nullopt;
}

TEST(KeyShare, EachIsNewAndAgreesWithOpenSslsOwn) {
  SeededDice dice{1};
  std::set<X25519Bytes> shares;
  for (int turn = 0; turn < 500; ++turn) {
    const X25519Key key = new_x25519_key();
    ASSERT_STREQ(OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(key.get())), "seawall");
    const X25519Bytes secret = part_of(key, EVP_PKEY_get_raw_private_key);
    const X25519Bytes share = part_of(key, EVP_PKEY_get_raw_public_key);
    const X25519Key reference{
        EVP_PKEY_new_raw_private_key_ex(nullptr, "X25519", kOpenSslsOwn, secret.data(), secret.size())};
    ASSERT_EQ(share, part_of(reference, EVP_PKEY_get_raw_public_key));
    ASSERT_TRUE(shares.insert(share).second);

    X25519Bytes peer{};
    for (std::uint8_t& byte : peer) byte = static_cast<std::uint8_t>(dice.below(256));
    const std::optional<X25519Bytes> expected = shared_secret(reference, peer, kOpenSslsOwn);
    ASSERT_TRUE(expected);
    ASSERT_EQ(shared_secret(key, peer, inspector::load_provider()), expected);
  }
}

// RFC 8446 7.4.2.
TEST(KeyShare, APointOfSmallOrderIsRefused) {
  for (const X25519Bytes& share : {X25519Bytes{0}, X25519Bytes{1}})
    EXPECT_FALSE(shared_secret(new_x25519_key(), share, inspector::load_provider()));
}

// In a new process, since OpenSSL reads its configuration once.
TEST(KeyShare, TheDefaultProviderStaysOffWhereTheSystemHasTurnedItOff) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto load = [] {
    const Descriptor file{memfd_create("openssl.cnf", 0)};
    const std::string path = "/proc/self/fd/" + std::to_string(file.get());
    std::ofstream{path} << "openssl_conf = a\n[a]\nproviders = b\n[b]\nbase = c\n[c]\nactivate = 1\n";
    setenv("OPENSSL_CONF", path.c_str(), 1);
    inspector::load_provider();
    std::_Exit(OSSL_PROVIDER_available(nullptr, "default") == 1 || new_x25519_key() ? 1 : 0);
  };
  EXPECT_EXIT(load(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace seawall::test
