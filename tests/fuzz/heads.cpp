#include <cctype>
#include <vector>

#include "fuzz/targets.hpp"
#include "http/forwarded_for.hpp"
#include "http/http_framer.hpp"
#include "http/path.hpp"
#include "rules/exemptions.hpp"
#include "rules/request_key.hpp"
#include "slowpath/response_selector.hpp"
#include "support/challenge.hpp"

// All that reads a request's head, each beside a plain way to do the same.
namespace seawall::fuzz {
namespace {

using Texts = std::vector<std::string_view>;
using http::RequestHead;

constexpr ClientId kVisitor{Address::v4(0xc000'0201)};

Texts split(std::string_view text, char separator) {
  Texts parts;
  for (std::size_t end = 0; end != text.npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

std::string_view stripped(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::string lowered(std::string_view text) {
  std::string lower{text};
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

Texts plain_values(const Texts& lines, std::string_view name) {
  Texts values;
  for (std::size_t index = 1; index < lines.size(); ++index) {
    const std::string_view line = stripped(lines[index]);
    if (line.find(':') == name.size() && lowered(line.substr(0, name.size())) == name)
      values.push_back(stripped(line.substr(name.size() + 1)));
  }
  return values;
}

void check_size(std::string_view text) {
  const std::size_t start = text.find_first_not_of("\r\n");
  const std::size_t end = std::min(text.find("\n\r\n", start), text.find("\n\n", start));
  const auto size = end == text.npos ? std::nullopt : std::optional{text.find('\n', end + 1) + 1};
  require(http::head_size(text) == size, "a head ends at its first empty line");
}

void check_lines(const RequestHead& head, std::string_view text, const Texts& lines) {
  const std::string unusual = "\r\n" + std::string{text};
  const RequestHead slowly{unusual};
  require(
      head.method() == slowly.method() && head.target() == slowly.target() && head.host() == slowly.host(),
      "the usual request line is read like any other");
  for (const std::string_view name : {"host", "cookie", "x-forwarded-for"}) {
    Texts values;
    head.for_each_header(name, [&](std::string_view value) { values.push_back(value); });
    require(values == plain_values(lines, name), "every line of a header is found");
  }
}

void check_forwarded_for(const RequestHead& head, const Texts& lines) {
  const auto is_trusted = [](Address hop) { return hop.is_v4() && hop.as_v4() >> 24 == 10; };
  std::optional<Address> client;
  for (const std::string_view value : plain_values(lines, "x-forwarded-for")) {
    for (const std::string_view entry : split(value, ',')) {
      const std::optional<Address> hop = http::forwarded_address(stripped(entry));
      if (!stripped(entry).empty() && !(hop && is_trusted(*hop))) client = hop;
    }
  }
  require(http::forwarded_client(head, is_trusted) == client, "the client is the rightmost untrusted hop");
}

std::string plain_path(std::string_view target) {
  target = target.substr(0, target.find_first_of("?#"));
  std::string decoded;
  for (std::size_t at = 0; at < target.size(); ++at) {
    const auto is_hex = [&](std::size_t ahead) {
      return at + ahead < target.size() && std::isxdigit(static_cast<unsigned char>(target[at + ahead])) != 0;
    };
    const bool escape = target[at] == '%' && is_hex(1) && is_hex(2);
    decoded += escape ? static_cast<char>(std::stoi(std::string{target.substr(at + 1, 2)}, nullptr, 16))
                      : target[at];
    at += escape ? 2 : 0;
  }
  Texts kept;
  bool is_directory = true;
  for (const std::string_view name : split(decoded, '/')) {
    is_directory = name.empty() || name == "." || name == "..";
    if (name == ".." && !kept.empty()) kept.pop_back();
    if (!is_directory) kept.push_back(name);
  }
  std::string path;
  for (const std::string_view name : kept) path.append("/").append(name);
  return is_directory ? path + "/" : path;
}

void check_rules(const RequestHead& head) {
  // Such a head gets 431 before any rule sees it.
  if (head.target().size() > http::PathReadings::kLongest) return;
  static const std::vector<config::Rule> rules{
      {.name = "1", .path_prefix = "/api/", .limit = {1, 1}},
      {.name = "2", .methods = {"POST"}, .path_prefix = "/a", .limit = {1, 1}},
      {.name = "3", .path_regex = "^/ap.*\\.php$", .limit = {1, 1}},
      {.name = "4", .hosts = {"site.test"}, .limit = {1, 1}}};
  static const rules::RuleSet set{rules};
  const std::string path = plain_path(head.target());
  std::vector<std::string> paths;
  http::PathReadings readings{head.target()};
  while (const auto reading = readings.next()) paths.emplace_back(*reading);
  require(paths.front() == path, "a path is decoded, merged and resolved");
  const auto any_reading = [&](auto test) {
    return std::ranges::any_of(paths, [&](const std::string& each) {
      const std::string lower = lowered(each);
      return test(lower) || test(lower.ends_with('/') ? lower.substr(0, lower.size() - 1) : lower + '/');
    });
  };

  const std::string host = lowered(split(head.host(), ':')[0]);
  std::string expected;
  if (any_reading([](std::string_view each) { return each.starts_with("/api/"); })) expected += '1';
  if (any_reading([](std::string_view each) { return each.starts_with("/a"); }) && head.method() == "POST")
    expected += '2';
  if (any_reading([](std::string_view each) {
        return each.starts_with("/ap") && (each.ends_with(".php") || each.ends_with(".php\n"));
      })) {
    expected += '3';
  }
  if (host == "site.test" || host == "site.test.") expected += '4';

  rules::RuleMatch match;
  set.match(head, 0, test::kStart, 0, match);
  std::string matched;
  for (const config::Rule* rule : match.limited) matched += rule->name;
  std::ranges::sort(matched);
  const bool may_be_preflight = head.method() == "OPTIONS" && head.header("access-control-request-method");
  require(matched == expected || (may_be_preflight && matched.empty()),
          "the rules match as they would one by one");
  const auto is_exempt = [](std::string_view each) {
    return each.starts_with("/.well-known/acme-challenge/") || each == "/robots.txt";
  };
  require(!rules::is_exempt({}, head) || std::ranges::all_of(paths, is_exempt),
          "an exempt path is so in every reading");
}

void check_keys(const RequestHead& head, const Texts& lines) {
  using enum config::RuleKey::Kind;
  static const config::Rule by_header{.key = {{header, "x-key"}}};
  static const config::Rule by_others{.key = {{cookie, "id"}, {query, "id"}}};
  rules::keys_of(by_others, head, kVisitor, {});
  Texts values = plain_values(lines, "x-key");
  std::erase(values, "");
  if (values.empty()) return;
  const auto alone = [&](std::string_view value) {
    const std::string text = "GET / HTTP/1.1\r\nX-Key: " + std::string{value};
    return rules::keys_of(by_header, RequestHead{text}, ClientId{}, {}).by_first;
  };
  const rules::RequestKeys keys = rules::keys_of(by_header, head, kVisitor, {});
  require(keys.by_first == alone(values.front()) && keys.by_last == alone(values.back()),
          "a key is the same whoever sends it, and with whatever else");
}

// The seeds hold this pass and an answer to this challenge.
void check_cookies(const RequestHead& head, std::string_view text) {
  static const challenge::PassKeys keys{{1}, {2}};
  static const config::Service www{.name = "www"};
  static const std::string pass = keys.pass(kVisitor, www, 1000, 60);
  static const std::string challenge = keys.challenge(kVisitor, www, 1, 1000);
  require(!keys.solved_at(head, kVisitor, www, 1001) || lowered(text).find(pass) != text.npos,
          "only a pass of ours counts");
  require(!keys.answered_at(head, kVisitor, www, 1001) ||
              (challenge::carries_answer(head) && lowered(text).find(challenge) != text.npos),
          "only an answer to a challenge of ours counts");
}

void check_response(const RequestHead& head, std::string_view response, std::size_t lines) {
  const std::size_t body = response.find("\r\n\r\n") + 4;
  const std::string_view headers = response.substr(0, body);
  if (headers.find("\nAccess-Control-Allow-Origin: ") != headers.npos) lines += 4;
  require(split(headers, '\n').size() == lines + 2 && split(headers, '\r').size() == lines + 2,
          "a request adds no header to its answer");
  const std::size_t length = std::stoul(test::between(headers, "\nContent-Length: ", "\r"));
  require(response.size() - body == (head.method() == "HEAD" ? 0 : length),
          "an answer is as long as it says");
  require(response.find("<mark") == response.npos, "a request adds no markup to its answer");
}

void check_pages(const RequestHead& head) {
  using Answer = engine::SlowPathRequest::Answer;
  static const rules::Snapshot policy = rules::make_snapshot({});
  static slowpath::Stats stats;
  static slowpath::ResponseSelector selector{{}, stats};
  const auto text_of = [&](http::Response response) {
    std::string text;
    response.headers.emplace_back("Date", http::format_date(second_of(test::kStart)));
    http::serialize(response, head, text);
    return text;
  };
  const engine::SlowPathRequest over_limit{.answer = Answer::too_many_requests, .retry_after = 1};
  const std::string_view refusal = selector.select_text({head, over_limit, policy, test::kStart});
  check_response(head, refusal, 7);
  const slowpath::pages::Help help{{{}, second_of(test::kStart)}, ""};
  require(refusal == text_of(slowpath::pages::over_limit(head, 1, nullptr, &help)),
          "an answer does not depend on earlier requests");
  check_response(
      head, text_of(slowpath::pages::challenge_required(head, "token", "reference", *policy.challenge)), 7);
  const std::string redirect = text_of(slowpath::pages::redirect(head));
  check_response(head, redirect, 6);
  const std::string location = test::between(redirect, "\nLocation: ", "\r\n");
  require(location.starts_with('/') && !location.starts_with("//") &&
              location.find_first_of("\\\t ") == location.npos,
          "a redirect stays on the site");
}

}  // namespace

void head(Bytes input) {
  const std::string_view text = as_text(input);
  const Texts lines = split(stripped(text), '\n');
  const RequestHead head{text};
  check_size(text);
  check_lines(head, text, lines);
  check_forwarded_for(head, lines);
  check_rules(head);
  check_keys(head, lines);
  check_cookies(head, text);
  check_pages(head);
}

}  // namespace seawall::fuzz
