#include "rules/request_key.hpp"

#include <array>

#include "base/percent_decoding.hpp"

namespace seawall::rules {
namespace {

bool decodes_to(std::string_view text, std::string_view name) {
  for (const char letter : name) {
    if (text.empty() || take_decoded(text, PlusSign::space).value != letter) return false;
  }
  return text.empty();
}

quota::Digest digest_decoded(const Seed& seed, std::string_view text, quota::Digest digest) {
  std::array<char, 256> piece;
  while (!text.empty()) {
    std::size_t size = 0;
    while (!text.empty() && size < piece.size()) piece[size++] = take_decoded(text, PlusSign::space).value;
    digest = quota::digest_of(seed, {piece.data(), size}, digest);
  }
  return digest;
}

// RFC 9110 11.4: a scheme in any case, spaces, and the credentials.
quota::Digest digest_credentials(const Seed& seed, std::string_view value, quota::Digest before) {
  std::array<char, 64> scheme;
  const std::size_t size = value.substr(0, scheme.size()).find_first_of(" \t");
  if (size == std::string_view::npos) return quota::digest_of(seed, value, before);
  std::ranges::transform(value.substr(0, size), scheme.begin(), to_lower);
  return quota::digest_of(seed, trim(value.substr(size)),
                          quota::digest_of(seed, {scheme.data(), size}, before));
}

std::string_view unquoted(std::string_view value) {
  const bool quoted = value.size() >= 2 && value.starts_with('"') && value.ends_with('"');
  return quoted ? value.substr(1, value.size() - 2) : value;
}

template <typename Visit>
void for_each_value(const config::RuleKey& part, const http::RequestHead& request, Visit visit) {
  if (part.kind == config::RuleKey::Kind::header) request.for_each_header(part.name, visit);
  if (part.kind == config::RuleKey::Kind::cookie) {
    request.for_each_cookie([&](std::string_view name, std::string_view value) {
      if (name == part.name) visit(unquoted(trim(value)));
    });
  }
  if (part.kind == config::RuleKey::Kind::query) {
    std::string_view query = request.target().substr(0, request.target().find('#'));
    take_item(query, '?');
    while (!query.empty()) {
      std::string_view value = take_item(query, '&');
      if (decodes_to(take_item(value, '='), part.name)) visit(value);
    }
  }
}

quota::Digest with_part(quota::Digest before, const config::RuleKey& part, std::string_view value,
                        ClientId client, const Seed& seed) {
  if (value.empty()) {
    const ClientId who = part.kind == config::RuleKey::Kind::subnet ? client.subnet() : client;
    // No text's hash input ends in UINT64_MAX, so a crafted value cannot spend an address's allowance.
    return siphash(seed, std::array<std::uint64_t, 3>{before, who.bits(), UINT64_MAX});
  }
  // Many frameworks decode cookies too.
  if (part.kind != config::RuleKey::Kind::header) return digest_decoded(seed, value, before);
  const bool has_scheme = part.name == "authorization" || part.name == "proxy-authorization";
  return has_scheme ? digest_credentials(seed, value, before) : quota::digest_of(seed, value, before);
}

}  // namespace

RequestKeys keys_of(const config::Rule& rule, const http::RequestHead& request, ClientId client,
                    const Seed& seed, std::string_view ja4) {
  // A count outlasts a change of the limit, but not of its window.
  const quota::Allowance allowance = rule.allowance();
  const quota::Digest start = rule.id ^ (std::uint64_t{allowance.window_seconds} << 34 |
                                         static_cast<std::uint64_t>(allowance.counting) << 32);
  RequestKeys keys{start, start};
  for (const config::RuleKey& part : rule.key) {
    std::string_view first = part.kind == config::RuleKey::Kind::ja4 ? ja4 : std::string_view{};
    std::string_view last = first;
    for_each_value(part, request, [&](std::string_view value) {
      if (first.empty()) first = value;
      if (!value.empty()) last = value;
    });
    const bool same = keys.by_first == keys.by_last && first == last;
    keys.by_first = with_part(keys.by_first, part, first, client, seed);
    keys.by_last = same ? keys.by_first : with_part(keys.by_last, part, last, client, seed);
  }
  return keys;
}

}  // namespace seawall::rules
