#include "learning/request_features.hpp"

#include "base/text.hpp"
#include "rules/rule_text.hpp"

namespace seawall::learning {
namespace {

// By field, after the kind.
constexpr std::array kPatternTexts{&RequestPattern::ja4,        &RequestPattern::method,
                                   &RequestPattern::path,       &RequestPattern::path_prefix,
                                   &RequestPattern::user_agent, &RequestPattern::header_order};
// A path says least about who is asking.
constexpr std::array<FieldInfo, 1 + kPatternTexts.size()> kRequestFields{
    {{1}, {1}, {1.3}, {1.5}, {1.6}, {1.2}, {1.1}}};

// Up to the slash after the first segment, if there is one.
std::string_view first_directory(std::string_view path) {
  const std::size_t slash = path.find('/', 1);
  return slash == std::string_view::npos ? std::string_view{} : path.substr(0, slash + 1);
}

// In the order of kPatternTexts. A text that was cut off cannot be matched exactly, and is left empty.
std::array<std::string_view, kPatternTexts.size()> texts_of(const engine::RequestSample& sample) {
  const auto whole = [](const auto& text) { return text.is_cut() ? std::string_view{} : text.view(); };
  return {whole(sample.ja4),        whole(sample.method),
          whole(sample.path),       first_directory(sample.path.view()),
          whole(sample.user_agent), whole(sample.header_order)};
}

}  // namespace

config::Rule RequestPattern::as_rule(const std::string& name,
                                     const std::vector<std::string>& services) const {
  config::Rule rule{.name = name,
                    .services = services,
                    .path_prefix = path_prefix,
                    .path = path,
                    .action = config::RuleAction::challenge};
  if (!ja4.empty()) rule.ja4 = {ja4};
  if (!method.empty()) rule.methods = {method};
  if (!user_agent.empty()) rule.headers = {{"user-agent", rules::pattern_for(user_agent, true)}};
  for (std::string_view names = header_order; !names.empty();)
    rule.header_order.emplace_back(take_item(names, ','));
  return rule;
}

Features features_of(const engine::RequestSample& sample) {
  Features row;
  row.set(0, 0);  // A ClientHello is of the same kind as a request, since one JA4 condition applies to both.
  for (std::size_t field = 1; const std::string_view text : texts_of(sample)) {
    const std::uint64_t hash = config::name_hash(text);
    if (!text.empty()) row.set(field, static_cast<std::uint32_t>(hash ^ hash >> 32));
    ++field;
  }
  return row;
}

std::span<const FieldInfo> request_fields() {
  return kRequestFields;
}

RequestForm form_of(const Features& row) {
  constexpr std::size_t ja4 = 1;
  constexpr std::size_t method = 2;
  return !row.has(ja4)     ? RequestForm::cleartext
         : row.has(method) ? RequestForm::inspected
                           : RequestForm::client_hello;
}

RequestPattern pattern_of(const Conjunction& terms, const engine::RequestSample& example) {
  RequestPattern pattern;
  for (const Term& term : std::span{terms}.subspan(1))
    pattern.*kPatternTexts[term.field - 1] = texts_of(example)[term.field - 1];
  if (!pattern.path.empty()) pattern.path_prefix.clear();
  return pattern;
}

}  // namespace seawall::learning
