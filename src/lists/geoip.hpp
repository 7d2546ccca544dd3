#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "seawall/base/address.hpp"

namespace seawall::lists {

// Whose an address is. What is not known is 0 or empty.
struct Owner {
  std::uint32_t asn = 0;
  std::string name;
  std::string country;  // Two capitals.
};

// An autonomous system, or else a country.
struct NetworkSelector {
  // These two throw Error. They read "64500" or "AS64500", and "NL" or "nl".
  static NetworkSelector of_asn(std::string_view text);
  static NetworkSelector of_country(std::string_view text);
  // For "asn:64500" and "country:NL". Nothing if the text begins as neither does.
  static std::optional<NetworkSelector> parse(std::string_view text);

  std::string to_string() const;

  std::uint32_t asn = 0;
  std::string country;
};

// Databases in MaxMind's format, copied into memory so that their files may change. Any thread may read it.
class GeoIp {
 public:
  // Throws Error with the file and the cause.
  void add(const std::filesystem::path& file);

  // Each member is from the first database that has it.
  Owner owner_of(Address address) const;
  // For each selector, its prefixes in all the databases. Throws Error if one is damaged.
  std::vector<std::vector<Prefix>> prefixes_of(std::span<const NetworkSelector> selectors) const;

 private:
  class Database;
  std::vector<std::shared_ptr<const Database>> databases_;
};

}  // namespace seawall::lists
