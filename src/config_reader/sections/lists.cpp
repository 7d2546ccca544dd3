#include <fmt/core.h>

#include "base/text.hpp"
#include "config_reader/sections/readers.hpp"

namespace seawall::config {
namespace {

template <typename Owner>
PrefixSet prefixes_of(const auto& owners, std::vector<Prefix> Owner::* member) {
  std::vector<Prefix> all;
  for (const Owner& owner : owners) all.insert(all.end(), (owner.*member).begin(), (owner.*member).end());
  return PrefixSet{all};
}

void warn_of_overlap(const Value& value, const PrefixList& list, const PrefixSet& others,
                     std::string_view what, std::string_view effect) {
  const auto overlaps = [&](const Prefix& prefix) { return others.overlapping(prefix) != nullptr; };
  const auto first = std::ranges::find_if(list.prefixes, overlaps);
  if (first == list.prefixes.end()) return;
  const auto more = std::count_if(first + 1, list.prefixes.end(), overlaps);
  value.warn(fmt::format("{} in {} overlaps the {} {}{}; {}", first->to_string(), list.source, what,
                         others.overlapping(*first)->to_string(),
                         more == 0 ? "" : fmt::format(" (and {} more like it)", more), effect));
}

// The key or the item that a blocklist comes from. A last good copy may have none.
const Value& origin_of(const PrefixList& list, const Value& table) {
  if (const Value* written = table.member("block"); written && list.source.starts_with(written->name()))
    return *written;
  const std::span<const Value> files = table.member("block_files")->items();
  const auto found = std::ranges::find(files, std::filesystem::path{list.source}, &Value::path);
  return found == files.end() ? table : *found;
}

}  // namespace

PrefixList read_list_file(const Value& value, lists::ListUse use, Loading& loading) {
  constexpr std::size_t kMostCachedPrefixes = 100'000;
  const std::filesystem::path path = value.existing_file();
  if (const auto known = loading.lists.find({path, use}); known != loading.lists.end()) return known->second;
  lists::ListFile file = lists::read_list(path, use);
  std::ranges::move(file.warnings, std::back_inserter(value.document().warnings));
  PrefixList list{path.string(), std::move(file.prefixes), file.entries};
  if (list.prefixes.size() <= kMostCachedPrefixes) loading.lists[{path, use}] = list;
  return list;
}

std::string read_header_name(const Value& value) {
  if (!is_word(value.text(), "-_")) value.refuse(R"(must be a header's name, such as "X-Real-IP")");
  return lower_case(value.text());
}

void warn_of_overlaps(const Value& table, const ListsConfig& lists, std::span<const Service> services) {
  if (lists.block.empty()) return;
  const auto warn = [&](const PrefixSet& others, std::string_view what, std::string_view effect) {
    for (const PrefixList& list : lists.block)
      warn_of_overlap(origin_of(list, table), list, others, what, effect);
  };
  warn(prefixes_of(lists.allow, &PrefixList::prefixes), "allowed", "the allowlist wins");
  warn(prefixes_of(services, &Service::addresses), "protected", "a blocklist applies to sources only");
  warn(prefixes_of(lists.trusted_proxies, &PrefixList::prefixes), "trusted proxy", "the blocklist wins");
}

void read_lists(Section& section, Config& config, Loading& loading) {
  ListsConfig& lists = config.lists;
  for (const ListKind& kind : kListKinds) {
    std::vector<PrefixList>& own = lists.*kind.lists;
    if (const Value* value = section.find(kind.key)) read_inline_list(*value, kind, config, own);
    for (const Value& file : section.items(kind.files_key))
      own.push_back(read_list_file(file, kind.use, loading));
  }
  section.get("client_header", lists.client_header, read_header_name);
}

}  // namespace seawall::config
