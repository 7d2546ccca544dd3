#pragma once

#include <bit>

#include "http/request_head.hpp"
#include "rules/pattern_database.hpp"

namespace seawall::rules {

// The `headers` of all rules. Their patterns are numbered in the order of the rules, and each of a request's
// headers is scanned once for all of them.
class HeaderConditions {
 public:
  // The patterns that a request matches. Only match() initialises it.
  class Matches {
   public:
    bool has_all(std::size_t first, std::size_t count) const {
      while (count > 0 && (words_[first / 64] >> first % 64 & 1) != 0) ++first, --count;
      return count == 0;
    }
    void for_each(auto visit) const {
      for (std::size_t word = 0; word < size_; ++word) {
        for (std::uint64_t bits = words_[word]; bits != 0; bits &= bits - 1)
          visit(64 * word + static_cast<unsigned>(std::countr_zero(bits)));
      }
    }

   private:
    friend HeaderConditions;

    void set(std::size_t number) { words_[number / 64] |= std::uint64_t{1} << number % 64; }
    void reset(std::size_t number) { words_[number / 64] &= ~(std::uint64_t{1} << number % 64); }

    std::size_t size_;
    std::array<std::uint64_t, PatternDatabase::kMostHeaderPatterns / 64> words_;
  };

  // `patterns` is PatternDatabase::headers of the same rules.
  HeaderConditions(std::span<const config::Rule> rules, std::shared_ptr<const PatternSet> patterns);

  // The number of the first pattern of the rule with this index.
  std::size_t first_of(std::size_t rule) const { return first_[rule]; }
  // Only if there are patterns.
  void match(const http::RequestHead& request, unsigned worker, Matches& out) const;

 private:
  struct Header {
    std::uint64_t hash = 0;
    std::string name;
    std::vector<std::uint32_t> if_missing;  // The patterns that match a request without it.
  };

  const Header* find(std::string_view name) const;

  std::shared_ptr<const PatternSet> patterns_;
  std::vector<Header> headers_;           // By hash.
  std::vector<std::uint32_t> header_of_;  // For each pattern, an index of `headers_`.
  std::vector<std::uint32_t> first_;
  std::vector<std::uint64_t> if_all_missing_;  // As in Matches.
};

}  // namespace seawall::rules
