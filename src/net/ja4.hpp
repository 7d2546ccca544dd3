#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/bounded_vector.hpp"

namespace seawall::net {

inline constexpr std::uint16_t kServerNameExtension = 0;
inline constexpr std::uint16_t kSignatureAlgorithmsExtension = 13;
inline constexpr std::uint16_t kAlpnExtension = 16;
inline constexpr std::uint16_t kSupportedVersionsExtension = 43;

// FoxIO's fingerprint of a TLS client, such as "t13d1516h2_8daaf6152771_e5627efa2ab1".
struct Ja4 {
  static constexpr std::size_t kSize = 36;

  // Nothing unless the text has that form. The hashes may be in either case.
  static std::optional<Ja4> parse(std::string_view text);

  // Empty if the fingerprint is not known.
  std::string_view text() const { return {letters.data(), letters[0] == '\0' ? 0 : kSize}; }
  friend bool operator==(const Ja4&, const Ja4&) = default;

  std::array<char, kSize> letters{};
};

// The parts of a ClientHello that JA4 covers. Lists are as the client sent them, GREASE included.
struct Ja4Fields {
  // Scanners offer about 400 ciphers. The bound keeps a worker's time for one ClientHello short.
  static constexpr std::size_t kMostCodes = 1024;
  using Codes = BoundedVector<std::uint16_t, kMostCodes>;

  std::uint16_t legacy_version = 0;
  Codes supported_versions;
  Codes ciphers;
  Codes extensions;
  Codes signature_algorithms;
  std::string_view first_protocol;
};

// For TLS over TCP. It reorders the lists, and allocates nothing.
Ja4 ja4_of(Ja4Fields& fields);

}  // namespace seawall::net
