#include "admin/console/console.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>

#include "console_files.hpp"

namespace seawall::admin {
namespace {

std::string hash_source(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  std::array<unsigned char, 2 * digest.size()> base64{};
  EVP_EncodeBlock(base64.data(), digest.data(), digest.size());
  return fmt::format("'sha256-{}'", reinterpret_cast<const char*>(base64.data()));
}

}  // namespace

const Console& console() {
  static const Console page{
      fmt::format("{}<style>{}</style>\n<script>{}</script>\n", kConsoleMarkup, kConsoleStyle,
                  kConsoleScript),
      fmt::format("default-src 'none'; script-src {}; style-src {}; connect-src 'self'; img-src data:; "
                  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
                  hash_source(kConsoleScript), hash_source(kConsoleStyle))};
  return page;
}

}  // namespace seawall::admin
