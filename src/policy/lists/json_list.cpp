// Publishers agree on no schema, so every string that is an entry counts, wherever it stands.
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "../text.hpp"
#include "builder.hpp"

namespace seawall::policy {
namespace {

// Feeds the parser from the file, so that neither the text nor a tree of it is ever held whole.
struct TextIterator {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  TextFile* file = nullptr;

  char operator*() const { return static_cast<char>(file->peek()); }
  TextIterator& operator++() {
    file->get();
    return *this;
  }
  // Only ever compared with the end.
  bool operator==(const TextIterator& /*end*/) const { return file->peek() == TextFile::kEnd; }
};

class JsonListReader final : public nlohmann::json::json_sax_t {
 public:
  JsonListReader(const TextFile& file, ListBuilder& list) : file_(file), list_(list) {}

  bool saw_values() const { return saw_values_; }

  bool null() override { return true; }
  bool boolean(bool value) override { return !value || scalar("true"); }
  bool number_integer(number_integer_t value) override { return scalar(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override {
    return value == 0 || scalar(std::to_string(value));
  }
  bool number_float(number_float_t /*value*/, const string_t& text) override { return scalar(text); }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t /*size*/) override { return open(levels_.empty() ? "" : levels_.back().key); }
  bool end_array() override { return close(); }
  bool start_object(std::size_t /*size*/) override {
    saw_values_ = true;
    return open("");
  }
  bool end_object() override { return close(); }

  bool key(string_t& name) override {
    levels_.back().key = name;
    if (const std::optional<Entry> entry = Entry::parse(name)) list_.add(file_.line(), *entry);
    return true;
  }

  bool string(string_t& value) override {
    const std::string_view text = trim(value);
    if (text.empty()) return true;
    scalar(text);
    Level& level = levels_.back();
    if (const std::optional<Entry> entry = Entry::parse(text)) {
      address_keys_.insert(level.key);
      add(level, *entry);
    } else if (address_keys_.contains(level.key) || is_broken_entry(text)) {
      list_.refuse_entry(file_.line(), text);
    }
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& token,
                   const nlohmann::json::exception& /*error*/) override {
    list_.refuse(file_.line(), "the JSON is not valid, or is cut short, at " + quote(token));
  }

 private:
  static constexpr std::size_t kDeepest = 64;

  struct Level {
    std::string key;  // An array's items go by the array's key.
    std::optional<Address> first;
    std::optional<Address> last;
  };

  bool scalar(std::string_view text) {
    saw_values_ = true;
    // Such a body may well name the caller's own address.
    if (is_one_of(levels_.front().key, {"error", "errors"})) {
      list_.refuse(file_.line(), "this is an error message, not a list: " + quote(text));
    }
    return true;
  }

  void add(Level& level, const Entry& entry) {
    const bool is_address = entry.form == Entry::Form::address;
    if (is_address && !level.first && names_range_start(level.key)) {
      level.first = entry.first;
    } else if (is_address && !level.last && names_range_end(level.key)) {
      level.last = entry.first;
    } else {
      list_.add(file_.line(), entry);
    }
  }

  bool open(std::string key) {
    if (levels_.size() == kDeepest) {
      list_.refuse(file_.line(), fmt::format("the JSON is nested deeper than {} levels", kDeepest));
    }
    levels_.push_back({std::move(key)});
    return true;
  }

  bool close() {
    const Level& level = levels_.back();
    if (level.first || level.last) {
      const auto range = level.first && level.last ? Entry::range(*level.first, *level.last) : std::nullopt;
      if (!range) list_.refuse(file_.line(), "the range lacks an end, or its ends are not in order");
      list_.add(file_.line(), *range);
    }
    levels_.pop_back();
    return true;
  }

  const TextFile& file_;
  ListBuilder& list_;
  std::vector<Level> levels_;
  // Keys under which any other text is an error: the well-known ones, and those that have held an entry.
  std::set<std::string> address_keys_{"",           "cidr",       "ip_prefix", "ipv6_prefix",
                                      "ipv4Prefix", "ipv6Prefix", "addresses", "ipv6_addresses"};
  bool saw_values_ = false;
};

// Moves to the next document of a JSON Lines file. False at the end.
bool find_document(TextFile& file, const ListBuilder& list) {
  for (int next = file.peek(); next != '{' && next != '['; next = file.peek()) {
    if (next == TextFile::kEnd) return false;
    if (next == ' ' || next == '\t' || next == '\n' || next == ',') {
      file.get();
      continue;
    }
    const std::size_t number = file.line();
    std::string line;
    file.append_line(line, 1 << 20);
    if (!line.starts_with('#') && !line.starts_with("//")) list.refuse(number, quote(line) + " is not JSON");
  }
  return true;
}

}  // namespace

void read_json_list(TextFile& file, ListBuilder& list) {
  JsonListReader reader{file, list};
  while (find_document(file, list)) {
    nlohmann::json::sax_parse(TextIterator{&file}, TextIterator{}, &reader,
                              nlohmann::json::input_format_t::json,
                              /*strict=*/false, /*ignore_comments=*/true);
  }
  if (list.empty() && reader.saw_values()) list.refuse(1, "this JSON holds no address, so it is not a list");
}

}  // namespace seawall::policy
