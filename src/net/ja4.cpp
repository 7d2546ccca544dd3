#include "net/ja4.hpp"

// For SHA256_CTX. OpenSSL's newer calls allocate and lock, which a worker must not.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#include <fmt/compile.h>
#include <openssl/sha.h>

#include <utility>

#include "base/bytes.hpp"
#include "base/text.hpp"

namespace seawall::net {
namespace {

using CodeList = std::span<std::uint16_t>;

constexpr std::string_view kHexDigits = "0123456789abcdef";

// RFC 8701: 0x0a0a, 0x1a1a and so on.
bool is_grease(std::uint16_t code) {
  return (code & 0x0f0f) == 0x0a0a && code >> 8 == (code & 0xff);
}

CodeList without(CodeList codes, auto is_unwanted) {
  return {codes.begin(), std::remove_if(codes.begin(), codes.end(), is_unwanted)};
}

std::string_view version_label(std::uint16_t version) {
  constexpr std::array<std::string_view, 5> from_ssl3{"s3", "10", "11", "12", "13"};
  if (version >= 0x0300 && version <= 0x0304) return from_ssl3[version - 0x0300];
  return version == 0x0002 ? "s2" : "00";
}

std::array<char, 2> protocol_label(std::string_view name) {
  if (name.empty()) return {'0', '0'};
  const std::array ends{name.front(), name.back()};
  if (is_word({ends.data(), ends.size()}, "")) return ends;
  return {kHexDigits[as_bytes(name).front() >> 4], kHexDigits[as_bytes(name).back() & 0xf]};
}

// The first 48 bits of the hash of "0005,000a_0403,0804", or 0 if the first list is empty.
std::uint64_t truncated_hash(CodeList first, CodeList second = {}) {
  if (first.empty()) return 0;
  constexpr std::size_t letters_per_code = 5;
  std::array<char, 2 * letters_per_code * Ja4Fields::kMostCodes> text;
  char* end = text.data();
  for (const CodeList list : {first, second}) {
    char separator = '_';
    for (const std::uint16_t code : list) {
      *end++ = std::exchange(separator, ',');
      for (const int shift : {12, 8, 4, 0}) *end++ = kHexDigits[code >> shift & 0xf];
    }
  }
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, &text[1], static_cast<std::size_t>(end - &text[1]));
  std::array<std::uint8_t, SHA256_DIGEST_LENGTH> digest;
  SHA256_Final(digest.data(), &state);
  return Be64::load(digest.data()) >> 16;
}

}  // namespace

std::optional<Ja4> Ja4::parse(std::string_view text) {
  // 9 stands for a digit, f for a hex digit, and a for a letter or a digit.
  constexpr std::string_view form = "aaaa9999aa_ffffffffffff_ffffffffffff";
  if (text.size() != kSize || !contains("tqd", text.substr(0, 1)) || !contains("di", text.substr(3, 1)))
    return std::nullopt;
  Ja4 ja4;
  for (std::size_t at = 0; at < kSize; ++at) {
    const char letter = ja4.letters[at] = form[at] == 'f' ? to_lower(text[at]) : text[at];
    const bool fits = form[at] == '9'   ? is_digit(letter)
                      : form[at] == 'f' ? contains(kHexDigits, {&letter, 1})
                      : form[at] == 'a' ? is_digit(letter) || is_letter(letter)
                                        : letter == form[at];
    if (!fits) return std::nullopt;
  }
  return ja4;
}

Ja4 ja4_of(Ja4Fields& fields) {
  constexpr std::size_t highest_count = 99;
  const CodeList versions = without(fields.supported_versions, is_grease);
  const CodeList ciphers = without(fields.ciphers, is_grease);
  const CodeList extensions = without(fields.extensions, is_grease);
  const bool has_name = std::ranges::count(extensions, kServerNameExtension) > 0;
  const CodeList hashed_extensions = without(
      extensions, [](std::uint16_t type) { return type == kServerNameExtension || type == kAlpnExtension; });
  std::ranges::sort(ciphers);
  std::ranges::sort(hashed_extensions);

  const std::array<char, 2> protocol = protocol_label(fields.first_protocol);
  Ja4 ja4;
  fmt::format_to(ja4.letters.data(), FMT_COMPILE("t{}{}{:02}{:02}{}{}_{:012x}_{:012x}"),
                 version_label(versions.empty() ? fields.legacy_version : std::ranges::max(versions)),
                 has_name ? 'd' : 'i', std::min(ciphers.size(), highest_count),
                 std::min(extensions.size(), highest_count), protocol[0], protocol[1],
                 truncated_hash(ciphers),
                 truncated_hash(hashed_extensions, without(fields.signature_algorithms, is_grease)));
  return ja4;
}

}  // namespace seawall::net
