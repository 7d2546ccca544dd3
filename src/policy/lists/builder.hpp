#pragma once

#include <string>
#include <string_view>

#include "../text_file.hpp"
#include "entry.hpp"
#include "seawall/policy/list_reader.hpp"

namespace seawall::policy {

// Gathers what the reader of one format finds.
class ListBuilder {
 public:
  explicit ListBuilder(const TextFile& file) : file_(file) {}

  void add(std::size_t line, const Entry& entry);
  void warn(std::size_t line, std::string_view text);
  [[noreturn]] void refuse(std::size_t line, std::string_view cause) const;
  [[noreturn]] void refuse_entry(std::size_t line, std::string_view text) const;

  bool empty() const { return list_.entries == 0; }
  ListFile finish();

 private:
  const TextFile& file_;
  ListFile list_;
  std::size_t unshown_warnings_ = 0;
  std::size_t first_unshown_line_ = 0;
};

void read_json_list(TextFile& file, ListBuilder& list);
void read_text_list(TextFile& file, ListUse use, ListBuilder& list);

}  // namespace seawall::policy
