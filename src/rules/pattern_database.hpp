#pragma once

#include <hs.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/handle.hpp"
#include "config/rule.hpp"

namespace seawall::rules {

// Patterns that are compiled together, to ignore case. Any thread may match a text against them.
class PatternSet {
 public:
  struct Source {
    const config::Rule* rule;
    const std::string* pattern;
    std::string header;  // Empty for the rule's `path_regex`.
  };

  // Null if there are no patterns. It compiles only if neither `known` nor the file `cache` holds the same
  // patterns. Throws BadPattern.
  static std::shared_ptr<const PatternSet> of(std::span<const Source> sources,
                                              std::shared_ptr<const PatternSet> known,
                                              const std::filesystem::path& cache);

  // Calls `visit` with the index of each pattern that matches. Each worker has scratch space of its own. All
  // other threads pass RuleSet::kNotAWorker, and share one under a lock.
  template <typename Visit>
  void scan(std::string_view text, unsigned worker, Visit visit) const {
    std::unique_lock lock{shared_scratch_mutex_, std::defer_lock};
    if (worker == scratch_.size() - 1) lock.lock();
    const auto on_match = [](unsigned id, unsigned long long, unsigned long long, unsigned, void* context) {
      (*static_cast<Visit*>(context))(id);
      return 0;
    };
    hs_scan(database_.get(), text.empty() ? "" : text.data(), static_cast<unsigned>(text.size()), 0,
            scratch_[worker].get(), on_match, &visit);
  }

 private:
  bool read_cache(const std::filesystem::path& file);
  void write_cache(const std::filesystem::path& file) const;
  void adopt(hs_database_t* database);

  std::string key_;  // A digest of all that the compiler's output depends on.
  Handle<hs_database_t, hs_free_database> database_;
  std::vector<Handle<hs_scratch_t, hs_free_scratch>> scratch_;
  mutable std::mutex shared_scratch_mutex_;
};

// The rules' patterns, in the order of the rules. A set is null if it would be empty.
class PatternDatabase {
 public:
  static constexpr std::size_t kMostHeaderPatterns = 16'384;

  // Null if no rule has a pattern. The caches are in `state_dir`. Throws BadPattern.
  static std::shared_ptr<const PatternDatabase> of(std::span<const config::Rule> rules,
                                                   const std::shared_ptr<const PatternDatabase>& known,
                                                   const std::filesystem::path& state_dir = {});

  std::shared_ptr<const PatternSet> paths;
  std::shared_ptr<const PatternSet> headers;
};

// A prefix of every path that the pattern matches, ignoring case. In doubt it is shorter, or empty.
std::string literal_prefix_of(std::string_view pattern);

}  // namespace seawall::rules
