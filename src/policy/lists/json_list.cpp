// Publishers agree on no schema, so every string that is an entry counts, wherever it stands.
#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <set>

#include "../text.hpp"
#include "builder.hpp"

namespace seawall::policy {
namespace {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON gives these classes' members their names.

// Feeds the parser from the file, so that neither the text nor a tree of it is ever held whole.
struct TextStream {
  using Ch = char;

  // A text file has no zero byte, which marks the end here.
  char Peek() const { return static_cast<char>(std::max(file.peek(), 0)); }
  char Take() const { return static_cast<char>(std::max(file.get(), 0)); }
  static std::size_t Tell() { return 0; }
  // These are called only when parsing in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*letter*/) {}
  static std::size_t PutEnd(char* /*begin*/) { return 0; }

  TextFile& file;
};

class JsonListReader : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonListReader> {
 public:
  JsonListReader(const TextFile& file, ListBuilder& list) : file_(file), list_(list) {}

  bool saw_values() const { return saw_values_; }

  bool Bool(bool value) { return !value || scalar("true"); }
  bool RawNumber(const char* digits, std::size_t size, bool /*copy*/) {
    const std::string_view text{digits, size};
    return text == "0" || scalar(text);
  }
  bool StartArray() { return open(levels_.empty() ? "" : levels_.back().key); }
  bool EndArray(std::size_t /*size*/) { return close(); }
  bool StartObject() {
    saw_values_ = true;
    return open("");
  }
  bool EndObject(std::size_t /*size*/) { return close(); }

  bool Key(const char* name, std::size_t size, bool /*copy*/) {
    levels_.back().key.assign(name, size);
    if (const std::optional<Entry> entry = Entry::parse({name, size})) list_.add(file_.line(), *entry);
    return true;
  }

  bool String(const char* value, std::size_t size, bool /*copy*/) {
    const std::string_view text = trim({value, size});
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
  // NOLINTEND(readability-identifier-naming)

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
  TextStream stream{file};
  rapidjson::Reader parser;
  constexpr unsigned flags = rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseCommentsFlag |
                             rapidjson::kParseNumbersAsStringsFlag;
  while (find_document(file, list)) {
    if (parser.Parse<flags>(stream, reader)) continue;
    const std::string_view rest = file.preview();
    list.refuse(file.line(), rest.empty()
                                 ? "the JSON is cut short"
                                 : fmt::format("the JSON is not valid before {}. {}",
                                               quote(rest.substr(0, rest.find('\n', 1))),
                                               rapidjson::GetParseError_En(parser.GetParseErrorCode())));
  }
  if (list.empty() && reader.saw_values()) list.refuse(1, "this JSON holds no address, so it is not a list");
}

}  // namespace seawall::policy
