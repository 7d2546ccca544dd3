// Lists with a record to a line: plain, CSV and its kin, nginx and ipset.
#include <fmt/core.h>

#include "../text.hpp"
#include "builder.hpp"
#include "row.hpp"

namespace seawall::policy {
namespace {

constexpr std::size_t kLongestListLine = 32 << 20;
constexpr std::size_t kLongestQuotedRecord = 16 << 10;
constexpr std::size_t kMostHeadings = 10;

// Ranges that registries hand out begin and end on round numbers, which two hosts seldom do.
bool is_whole_blocks(const Entry& range, unsigned block) {
  return range.first.low % block == 0 && range.last.low % block == block - 1;
}

bool is_narrow(const Entry& range) {
  return Prefix{range.first, range.first.is_v4() ? 16U : 48U}.contains(range.last);
}

class TextListReader {
 public:
  TextListReader(TextFile& file, ListUse use, ListBuilder& list) : file_(file), use_(use), list_(list) {}

  void read() {
    while (next_row()) {
      // In a table, a cell can hold markup.
      const bool in_table = (!headings_.empty() || !list_.empty()) && !row_.by_words();
      if (trim(line_).starts_with('<') && !in_table)
        refuse("this is HTML or XML, not a list: " + quote(trim(line_)));
      if (trim(line_).starts_with("```")) refuse("this is Markdown: remove the fences around the list");
      if (row_.found().empty()) {
        read_other_row();
      } else {
        read_entry_row();
      }
    }
    finish();
  }

 private:
  // An entry amid other words may be a table's row, but also a title or an error message.
  struct Unconfirmed {
    std::size_t number;
    std::string line;
    Entry entry;
  };

  bool next_row() {
    do {
      line_.clear();
      number_ = file_.line();
      if (!file_.append_line(line_, kLongestListLine)) return false;
      make_plain(line_);
    } while (is_blank_or_comment());
    for (row_.read(line_); row_.is_unfinished(); row_.read(line_)) {
      line_ += '\n';
      if (line_.size() > kLongestQuotedRecord || !file_.append_line(line_, kLongestListLine)) {
        refuse("a quote is not closed");
      }
    }
    return true;
  }

  bool is_blank_or_comment() {
    const std::string_view text = trim(line_);
    if (consists_of(text, " \t,;|\"-=+:")) return true;
    if (!text.starts_with(';')) return text.starts_with('#') || text.starts_with("//");
    // Below a header with as many semicolons, it is a row whose first cell is empty.
    if (!header_.empty() && std::ranges::count(text, ';') == std::ranges::count(header_, ';')) return false;
    row_.read(text);
    if (!row_.by_words() && !text.starts_with("; "))
      list_.warn(number_, "skipped as a comment: " + quote(text));
    return true;
  }

  void read_other_row() {
    const std::vector<std::string_view>& words = row_.cells();
    for (const std::string_view word : words) {
      if (is_broken_entry(word) ||
          (resembles_entry(word) && row_.columns().size() == 1 && word == words[0])) {
        list_.refuse_entry(number_, word);
      }
    }
    if (words.empty() || line_ == header_) return;
    if (words.size() >= 3 && words[0] == "create" && contains(words[2], ":")) return;  // ipset's preamble.
    if (words.size() == 2 && is_one_of(words[0], {"allow", "deny"}) && words[1] == "all") {
      list_.warn(number_, "skipped, because it names no address: " + quote(trim(line_)));
      return;
    }
    if (!list_.empty() || headings_.size() == kMostHeadings || holds_damaged_entry())
      refuse_line(number_, line_);
    read_heading();
  }

  bool holds_damaged_entry() const {
    return std::ranges::any_of(row_.columns(), [](std::string_view column) {
      return !contains(column, " ") && resembles_entry(column);
    });
  }

  void read_heading() {
    headings_.emplace_back(number_, line_);
    list_.warn(number_, "skipped as a title or header: " + quote(trim(line_)));
    header_ = line_;
    const auto has = [&](auto test) {
      return std::ranges::any_of(row_.columns(), test) || std::ranges::any_of(row_.cells(), test);
    };
    const bool names_range = has(names_range_start) && has(names_range_end);
    if (names_range) {
      pairs_ = Pairs::ranges;
      const auto& names =
          std::ranges::any_of(row_.columns(), names_range_end) ? row_.columns() : row_.cells();
      end_first_ =
          std::ranges::find_if(names, names_range_end) < std::ranges::find_if(names, names_range_start);
    }
    header_names_addresses_ =
        (names_range && row_.columns().size() > 1) ||
        std::ranges::any_of(row_.columns(), [](std::string_view name) {
          return is_one_of(name, {"ip", "address", "ip address", "ip_address", "cidr", "prefix", "network"});
        });
  }

  void read_entry_row() {
    const std::vector<std::string_view>& cells = row_.cells();
    auto found = row_.found().begin();
    for (std::size_t cell = 0; cell < cells.size(); ++cell) {
      if (found != row_.found().end() && found->cell == cell) {
        ++found;
      } else if (is_broken_entry(cells[cell])) {
        list_.refuse_entry(number_, cells[cell]);
      }
    }
    check_directive();
    if (row_.found().size() > 1) return read_several();
    if (is_amid_words()) return add_amid_words(row_.found()[0].entry);
    add(row_.found()[0].entry);
  }

  void check_directive() {
    const std::string_view first = row_.cells().front();
    if (first == "add" && row_.cells().back() == "nomatch")
      refuse("an ipset exception cannot be listed here");
    const ListUse meant = is_one_of(first, {"allow"}) ? ListUse::allow : ListUse::block;
    if (!is_one_of(first, {"allow", "deny"})) return;
    if (use_ != ListUse::any && use_ != meant) {
      refuse(fmt::format("{} stands in a list of addresses to {}; move it to a list of its own",
                         quote(trim(line_)), use_ == ListUse::allow ? "allow" : "block"));
    }
    use_ = meant;
  }

  bool is_amid_words() const {
    const std::size_t cell = row_.found()[0].cell;
    const bool follows_directive =
        cell <= 2 && is_one_of(row_.cells()[0], {"allow", "deny", "add", "-", "*"});
    return row_.by_words() && cell != 0 && !follows_directive;
  }

  void add(const Entry& entry) {
    if (unconfirmed_)
      list_.warn(unconfirmed_->number, "skipped as a title: " + quote(trim(unconfirmed_->line)));
    unconfirmed_.reset();
    list_.add(number_, entry);
  }

  void add_amid_words(const Entry& entry) {
    if (unconfirmed_) {
      list_.add(unconfirmed_->number, unconfirmed_->entry);
      unconfirmed_.reset();
      entries_are_amid_words_ = true;
    }
    if (entries_are_amid_words_) return list_.add(number_, entry);
    if (!list_.empty()) refuse_sentence(number_, line_);
    unconfirmed_ = {number_, line_, entry};
  }

  void read_several() {
    const std::vector<Row::Found>& found = row_.found();
    const bool alone = found.size() == row_.cells().size();
    const bool pair_of_addresses = found[0].entry.form == Entry::Form::address &&
                                   found[1].entry.form == Entry::Form::address &&
                                   found[0].entry.first.is_v4() == found[1].entry.first.is_v4();
    if (found.size() == 2 && pair_of_addresses && !(alone && pairs_ == Pairs::hosts)) return read_pair(alone);
    if (found.size() == 3 && pair_of_addresses && found[2].entry.first == found[0].entry.first &&
        found[2].entry.last == found[1].entry.first) {
      return add(found[2].entry);  // A range, and the same again as a prefix.
    }
    if (!alone) refuse_several();
    pairs_ = Pairs::hosts;
    for (const Row::Found& each : found) add(each.entry);
  }

  bool is_backward_range() const {
    const Address left = row_.found()[0].entry.first;
    const Address right = row_.found()[1].entry.first;
    const std::optional<Entry> range = Entry::range(right, left);
    return range && is_whole_blocks(*range, 256) && !Entry::masked(left, right);
  }

  // Two addresses: a network and its mask, the ends of a range, or two hosts.
  void read_pair(bool alone) {
    if (!alone && list_.empty() && pairs_ == Pairs::unknown) end_first_ = is_backward_range();
    const Entry& left = row_.found()[end_first_ ? 1 : 0].entry;
    const Entry& right = row_.found()[end_first_ ? 0 : 1].entry;
    const std::optional<Entry> range = Entry::range(left.first, right.first);
    const std::optional<Entry> network = Entry::masked(left.first, right.first);
    if (network && pairs_ != Pairs::ranges) return add(*network);
    if (range && is_whole_blocks(*range, 256)) pairs_ = Pairs::ranges;
    if (range && (pairs_ == Pairs::ranges || left.first == right.first)) return add(*range);
    if (range && is_narrow(*range) && (is_whole_blocks(*range, 8) || !alone || saw_range_)) {
      saw_range_ = true;
      return add(*range);
    }
    if (!range && (saw_range_ || pairs_ == Pairs::ranges)) refuse("the range ends before it begins");
    if (!alone || saw_range_ || (range && is_narrow(*range))) refuse_several();
    list_.warn(number_, "read as two addresses; for a range, put a dash between them");
    add(left);
    add(right);
  }

  void finish() {
    if (unconfirmed_) {
      if (headings_.empty() || !contains(lower_case(header_), "ip"))
        refuse_sentence(unconfirmed_->number, unconfirmed_->line);
      list_.add(unconfirmed_->number, unconfirmed_->entry);
    }
    if (list_.empty() && !headings_.empty() && !header_names_addresses_) {
      refuse_line(headings_.front().first, headings_.front().second);
    }
  }

  [[noreturn]] void refuse(std::string_view cause) const { list_.refuse(number_, cause); }

  [[noreturn]] void refuse_line(std::size_t number, std::string_view line) const {
    list_.refuse(number, quote(trim(line)) + " holds no valid address; if it is a comment, begin it with #");
  }

  [[noreturn]] void refuse_sentence(std::size_t number, std::string_view line) const {
    list_.refuse(number, quote(trim(line)) + " reads like a sentence, not an entry; put the address first");
  }

  [[noreturn]] void refuse_several() const {
    refuse(
        quote(trim(line_)) +
        " holds several addresses, and it is unclear which are meant; write a range as FIRST-LAST, or keep "
        "one address to a line");
  }

  enum class Pairs : std::uint8_t { unknown, ranges, hosts };

  TextFile& file_;
  ListUse use_;
  ListBuilder& list_;
  std::string line_;
  std::size_t number_ = 0;
  Row row_;

  // What the lines so far have shown of the file's form.
  std::vector<std::pair<std::size_t, std::string>> headings_;
  std::string header_;  // The last heading.
  bool header_names_addresses_ = false;
  Pairs pairs_ = Pairs::unknown;
  bool end_first_ = false;
  bool saw_range_ = false;
  bool entries_are_amid_words_ = false;
  std::optional<Unconfirmed> unconfirmed_;
};

}  // namespace

void read_text_list(TextFile& file, ListUse use, ListBuilder& list) {
  TextListReader{file, use, list}.read();
}

}  // namespace seawall::policy
