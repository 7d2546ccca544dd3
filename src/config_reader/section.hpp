#pragma once

#include <functional>

#include "config_reader/value.hpp"

namespace seawall::config {

// Reads one table of the config. A key is known because the table's reader asks for it, so a reader must ask
// for each of its keys every time. When the reader returns, any other key is refused.
class Section {
 public:
  // Calls reader(section, arguments...).
  static void read(const Value& table, auto reader, auto&&... arguments) {
    Section section{table};
    reader(section, arguments...);
    section.check_keys();
  }
  // Reads the table [key], if there is one.
  void table(std::string_view key, auto reader, auto&&... arguments) {
    if (const Value* value = find(key)) read(*value, reader, arguments...);
  }

  // Null if the key is absent. `key` must outlive the section, as a literal does.
  const Value* find(std::string_view key);
  const Value& require(std::string_view key);
  // The items of a list, or each table [[key]]. Empty if the key is absent.
  std::span<const Value> items(std::string_view key);

  // If the key is present, assigns convert(value, arguments...) to `setting`, which otherwise keeps its
  // default. `convert` is an accessor of Value or any function. Returns find(key), for further checks.
  const Value* get(std::string_view key, auto& setting, auto convert, const auto&... arguments) {
    const Value* value = find(key);
    if (value != nullptr) setting = std::invoke(convert, *value, arguments...);
    return value;
  }
  // Like get(), for each item of a list.
  void append(std::string_view key, auto& settings, auto convert, const auto&... arguments) {
    for (const Value& item : items(key)) settings.push_back(std::invoke(convert, item, arguments...));
  }

  // Short forms of get().
  const Value* integer(std::string_view key, auto& setting, std::int64_t least, std::int64_t most) {
    return get(key, setting, &Value::integer, least, most);
  }
  const Value* duration(std::string_view key, Duration& setting, Duration least,
                        Duration most = kLongestDuration) {
    return get(key, setting, &Value::duration, least, most);
  }
  template <typename T>
  const Value* choice(std::string_view key, T& setting, Choices<std::type_identity_t<T>> choices) {
    return get(key, setting, &Value::choice<T>, choices);
  }

  // For files that make sense only together, such as a certificate and its key. True if they are given.
  bool files_together(std::initializer_list<std::pair<std::string_view, std::filesystem::path*>> files);
  // Accepts the keys that the reader has not asked for.
  void ignore_other_keys();

  const Value& self() const { return table_; }

 private:
  explicit Section(const Value& table) : table_(table), members_(table.members()) {}

  bool knows(std::string_view key) const { return std::ranges::find(known_, key) != known_.end(); }
  void check_keys() const;

  const Value& table_;
  std::span<const Value> members_;
  std::vector<std::string_view> known_;
};

}  // namespace seawall::config
