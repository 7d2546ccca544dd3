#include "rules/header_conditions.hpp"

#include <set>

#include "rules/rule_set.hpp"

namespace seawall::rules {
namespace {

// Calls `visit` with each header's name and value, such that HTTP/1 and HTTP/2 give the same: the latter has
// its host in a pseudo-header, and may send each cookie as a field of its own (RFC 9113 8.2.3).
void for_each_header_value(const http::RequestHead& request, auto visit) {
  if (const std::string_view host = request.authority(); !host.empty()) visit("host", host);
  request.for_each_field([&](std::string_view name, std::string_view value) {
    if (!equals_lower(name, "cookie") || value.empty()) {
      visit(name, value);
    } else {
      while (!value.empty()) visit(name, take_item(value, ';'));
    }
    return true;
  });
}

}  // namespace

HeaderConditions::HeaderConditions(std::span<const config::Rule> rules,
                                   std::shared_ptr<const PatternSet> patterns)
    : patterns_(std::move(patterns)) {
  if (!patterns_) return;
  std::set<std::string> names;
  for (const config::Rule& rule : rules) {
    for (const config::HeaderPattern& each : rule.headers) names.insert(each.name);
  }
  for (const std::string& name : names) headers_.push_back({config::name_hash(name), name});
  std::ranges::sort(headers_, {}, &Header::hash);
  for (const config::Rule& rule : rules) {
    first_.push_back(static_cast<std::uint32_t>(header_of_.size()));
    for (const config::HeaderPattern& each : rule.headers)
      header_of_.push_back(static_cast<std::uint32_t>(find(each.name) - headers_.data()));
  }

  // A missing header counts as empty, but not for a pattern such as ".*", which takes any value there is.
  std::set<unsigned> numbers;
  patterns_->scan("", RuleSet::kNotAWorker, [&](unsigned number) { numbers.insert(number); });
  patterns_->scan("\x01 any value", RuleSet::kNotAWorker, [&](unsigned number) { numbers.erase(number); });
  if_all_missing_.resize((header_of_.size() + 63) / 64);
  for (const unsigned number : numbers) {
    headers_[header_of_[number]].if_missing.push_back(number);
    if_all_missing_[number / 64] |= std::uint64_t{1} << number % 64;
  }
}

const HeaderConditions::Header* HeaderConditions::find(std::string_view name) const {
  for (const Header& header :
       std::ranges::equal_range(headers_, config::name_hash<to_lower>(name), {}, &Header::hash)) {
    if (equals_lower(name, header.name)) return &header;
  }
  return nullptr;
}

void HeaderConditions::match(const http::RequestHead& request, unsigned worker, Matches& out) const {
  out.size_ = if_all_missing_.size();
  std::ranges::copy(if_all_missing_, out.words_.begin());
  Matches seen;  // By header. There are no more of those than of patterns.
  std::fill_n(seen.words_.begin(), out.size_, 0);
  for_each_header_value(request, [&](std::string_view name, std::string_view value) {
    const Header* header = find(name);
    if (header == nullptr) return;
    const auto index = static_cast<std::uint32_t>(header - headers_.data());
    if (!seen.has_all(index, 1)) {
      for (const std::uint32_t number : header->if_missing) out.reset(number);
    }
    seen.set(index);
    patterns_->scan(value, worker, [&](unsigned number) {
      if (header_of_[number] == index) out.set(number);
    });
  });
}

}  // namespace seawall::rules
