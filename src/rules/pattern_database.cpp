#include "rules/pattern_database.hpp"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <cstdlib>

#include "base/bytes.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "rules/pattern_cache.hpp"
#include "rules/rule_set.hpp"

namespace seawall::rules {
namespace {

namespace fs = std::filesystem;

// A decoded path can hold a line feed, which must not slip past a dot.
constexpr unsigned kPatternFlags = HS_FLAG_SINGLEMATCH | HS_FLAG_DOTALL | HS_FLAG_ALLOWEMPTY;
constexpr std::uintmax_t kLargestCache = 1 << 30;

std::function<void(std::string_view)> cache_log;  // Unset while the cache is off.

std::string sha256_of(std::string_view text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(as_bytes(text).data(), text.size(), reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

// Ignoring case makes "[^a-z]" match less, so such a pattern is compiled both ways.
bool may_exclude_letters(std::string_view pattern) {
  for (std::size_t at = pattern.find("[^"); at != std::string_view::npos; at = pattern.find("[^", at + 1)) {
    if (std::ranges::any_of(pattern.substr(at, pattern.find(']', at + 3) - at), is_letter)) return true;
  }
  return false;
}

// The rules' patterns, in the arrays that Hyperscan's compiler takes.
struct CompilerInput {
  explicit CompilerInput(std::span<const PatternSet::Source> all) : sources(all) {
    for (unsigned id = 0; id < sources.size(); ++id) {
      const auto add = [&](unsigned more_flags) {
        patterns.push_back(sources[id].pattern->c_str());
        flags.push_back(kPatternFlags | more_flags);
        ids.push_back(id);
      };
      add(HS_FLAG_CASELESS);
      if (may_exclude_letters(*sources[id].pattern)) add(0);
    }
  }

  std::string key() const {
    hs_platform_info_t cpu{};
    hs_populate_platform(&cpu);
    std::string text = fmt::format("{} {} {}", hs_version(), cpu.tune, cpu.cpu_features);
    for (std::size_t at = 0; at < patterns.size(); ++at)
      text += fmt::format("{}{} {} {}", '\0', ids[at], flags[at], patterns[at]);
    return sha256_of(text);
  }

  hs_database_t* compile() const {
    hs_database_t* database = nullptr;
    hs_compile_error_t* failure = nullptr;
    if (hs_compile_multi(patterns.data(), flags.data(), ids.data(), static_cast<unsigned>(patterns.size()),
                         HS_MODE_BLOCK, nullptr, &database, &failure) == HS_SUCCESS) {
      return database;
    }
    const Handle<hs_compile_error_t, hs_free_compile_error> error{failure};
    if (error->expression < 0) throw Error{fmt::format("the rules cannot be compiled: {}", error->message)};
    const PatternSet::Source& bad = sources[ids[static_cast<std::size_t>(error->expression)]];
    throw BadPattern{bad.rule->name, bad.header,
                     fmt::format("rule {} has a bad pattern{}: {}", quote(bad.rule->name),
                                 bad.header.empty() ? "" : " for " + bad.header, error->message)};
  }

  std::span<const PatternSet::Source> sources;
  std::vector<const char*> patterns;
  std::vector<unsigned> flags;
  std::vector<unsigned> ids;
};

bool has_outer_alternative(std::string_view pattern) {
  // Quoting, comments and classes can hide a parenthesis, so with those any bar counts.
  for (const std::string_view obscure : {"\\Q", "\\c", "[]", "[^]", "[:", "#"}) {
    if (contains(pattern, obscure)) return contains(pattern, "|");
  }
  int depth = 0;
  bool in_class = false;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const char letter = pattern[at];
    if (letter == '\\') {
      ++at;
    } else if (in_class || letter == '[') {
      in_class = letter != ']';
    } else if (letter == '|' && depth == 0) {
      return true;
    } else {
      depth += (letter == '(' ? 1 : 0) - (letter == ')' ? 1 : 0);
    }
  }
  return false;
}

}  // namespace

void enable_pattern_cache(std::function<void(std::string_view)> log) {
  cache_log = std::move(log);
}

std::shared_ptr<const PatternDatabase> PatternDatabase::of(
    std::span<const config::Rule> rules, const std::shared_ptr<const PatternDatabase>& known,
    const fs::path& state_dir) {
  std::vector<PatternSet::Source> of_paths;
  std::vector<PatternSet::Source> of_headers;
  for (const config::Rule& rule : rules) {
    if (!rule.path_regex.empty()) of_paths.push_back({&rule, &rule.path_regex});
    for (const config::HeaderPattern& header : rule.headers) {
      if (of_headers.size() == kMostHeaderPatterns) {
        throw BadPattern{
            rule.name, header.name,
            fmt::format("all rules together can have at most {} header patterns", kMostHeaderPatterns)};
      }
      of_headers.push_back({&rule, &header.pattern, header.name});
    }
  }
  const auto cache = [&](const char* name) { return state_dir.empty() ? fs::path{} : state_dir / name; };
  auto made = std::make_shared<PatternDatabase>();
  made->paths = PatternSet::of(of_paths, known ? known->paths : nullptr, cache("patterns.cache"));
  made->headers =
      PatternSet::of(of_headers, known ? known->headers : nullptr, cache("header-patterns.cache"));
  return made->paths || made->headers ? made : nullptr;
}

std::shared_ptr<const PatternSet> PatternSet::of(std::span<const Source> sources,
                                                 std::shared_ptr<const PatternSet> known,
                                                 const fs::path& cache) {
  const CompilerInput input{sources};
  const bool uses_cache = cache_log && !cache.empty();
  if (sources.empty()) {
    if (std::error_code ignored; uses_cache) fs::remove(cache, ignored);
    return nullptr;
  }
  auto made = std::make_shared<PatternSet>();
  made->key_ = input.key();
  if (known && known->key_ == made->key_) return known;
  if (uses_cache && made->read_cache(cache)) return made;

  if (uses_cache) cache_log(fmt::format("event=compiling_patterns count={}", sources.size()));
  made->adopt(input.compile());
  try {
    if (uses_cache) made->write_cache(cache);
  } catch (const Error& error) {
    cache_log(fmt::format("event=patterns_not_cached cause={:?}", std::string_view{error.what()}));
  }
  return made;
}

// The file holds the key, the digest of the database, and the database.
bool PatternSet::read_cache(const fs::path& file) {
  std::string content;
  try {
    if (fs::file_size(file) <= kLargestCache) content = read_file(file);
  } catch (const std::exception&) {
    return false;  // The patterns are compiled instead.
  }
  if (content.size() < 2 * key_.size()) return false;
  const std::string_view bytes = std::string_view{content}.substr(2 * key_.size());
  hs_database_t* database = nullptr;
  if (!content.starts_with(key_ + sha256_of(bytes)) ||
      hs_deserialize_database(bytes.data(), bytes.size(), &database) != HS_SUCCESS)
    return false;
  adopt(database);
  return true;
}

void PatternSet::write_cache(const fs::path& file) const {
  char* serialized = nullptr;
  std::size_t size = 0;
  if (hs_serialize_database(database_.get(), &serialized, &size) != HS_SUCCESS)
    throw Error{"no memory to serialise the patterns"};
  const Handle<char, std::free> owner{serialized};
  const std::string_view bytes{serialized, size};
  replace_file(file, (key_ + sha256_of(bytes)).append(bytes));
}

void PatternSet::adopt(hs_database_t* database) {
  database_.reset(database);
  while (scratch_.size() <= RuleSet::kNotAWorker) {
    hs_scratch_t* scratch = nullptr;
    if (hs_alloc_scratch(database, &scratch) != HS_SUCCESS) throw Error{"no memory to match the rules in"};
    scratch_.emplace_back(scratch);
  }
}

std::string literal_prefix_of(std::string_view pattern) {
  if (pattern.starts_with("(?i)")) pattern.remove_prefix(4);
  if (!pattern.starts_with('^') || has_outer_alternative(pattern)) return {};
  std::string prefix;
  for (pattern.remove_prefix(1); !pattern.empty();) {
    const bool escaped =
        pattern.starts_with("\\.") || pattern.starts_with("\\/") || pattern.starts_with("\\-");
    if (!escaped && !is_word(pattern.substr(0, 1), "/_-~")) break;
    prefix += pattern[escaped ? 1 : 0];
    pattern.remove_prefix(escaped ? 2 : 1);
  }
  // A quantifier may make the last letter optional, also from behind a comment or an empty quotation.
  const bool optional_last = pattern.find_first_of("?*{") == 0 || pattern.starts_with("(?#") ||
                             pattern.starts_with("\\Q") || pattern.starts_with("\\E");
  if (optional_last && !prefix.empty()) prefix.pop_back();
  return prefix;
}

}  // namespace seawall::rules
