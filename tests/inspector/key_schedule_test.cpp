#include "inspector/provider.hpp"

#include <gtest/gtest.h>
#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>

#include "base/handle.hpp"
#include "support/dice.hpp"

namespace seawall::test {
namespace {

using Kdf = Handle<EVP_KDF, EVP_KDF_free>;

Kdf fetch_kdf(const char* query) {
  return Kdf{EVP_KDF_fetch(nullptr, OSSL_KDF_NAME_TLS1_3_KDF, query)};
}

// Empty for a failure.
std::vector<std::uint8_t> derived_by(const Kdf& kdf, std::size_t size, const OSSL_PARAM* parameters) {
  const Handle<EVP_KDF_CTX, EVP_KDF_CTX_free> context{EVP_KDF_CTX_new(kdf.get())};
  std::vector<std::uint8_t> secret(size);
  if (EVP_KDF_derive(context.get(), secret.data(), size, parameters) != 1) secret.clear();
  return secret;
}

TEST(KeySchedule, IsPreferredAndDerivesWhatOpenSslsOwnDoes) {
  const Kdf own = fetch_kdf(inspector::load_provider());
  const Kdf reference = fetch_kdf("provider=default");
  ASSERT_STREQ(OSSL_PROVIDER_get0_name(EVP_KDF_get0_provider(own.get())), "seawall");

  SeededDice dice{1};
  int derived = 0;
  for (int turn = 0; turn < 3000; ++turn) {
    using Digest = std::pair<std::string, std::size_t>;
    auto [digest, hash_size] =
        dice.pick(std::array{Digest{"SHA2-256", 32}, Digest{"SHA2-384", 48}, Digest{"SHA2-512", 64}});
    const auto size = [&dice, usual = hash_size] { return dice.one_in(5) ? 1 + dice.below(200) : usual; };
    int mode = dice.one_in(2) ? EVP_KDF_HKDF_MODE_EXTRACT_ONLY : EVP_KDF_HKDF_MODE_EXPAND_ONLY;
    std::vector parameters{OSSL_PARAM_construct_int(OSSL_KDF_PARAM_MODE, &mode),
                           OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest.data(), 0)};
    std::array<std::uint8_t, 400> bytes{};
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(dice.below(256));
    for (const char* name : {OSSL_KDF_PARAM_KEY, OSSL_KDF_PARAM_SALT, OSSL_KDF_PARAM_PREFIX,
                             OSSL_KDF_PARAM_LABEL, OSSL_KDF_PARAM_DATA}) {
      if (!dice.one_in(4))
        parameters.push_back(OSSL_PARAM_construct_octet_string(name, &bytes[dice.below(200)], size()));
    }
    parameters.push_back(OSSL_PARAM_construct_end());
    const std::size_t wanted = size();
    const std::vector<std::uint8_t> expected = derived_by(reference, wanted, parameters.data());
    ASSERT_EQ(derived_by(own, wanted, parameters.data()), expected) << "turn " << turn;
    derived += expected.empty() ? 0 : 1;
  }
  EXPECT_GT(derived, 1500);
}

}  // namespace
}  // namespace seawall::test
