#include "seawall/control/edge_check.hpp"

#include <fmt/core.h>

#include <charconv>

#include "seawall/control/refusal.hpp"
#include "seawall/engine/rule_limiter.hpp"
#include "seawall/wire/forwarded_for.hpp"

namespace seawall::control {
namespace {

using engine::Referral;
using table::Listing;

constexpr std::string_view kChallengeVerdict = "challenge";
constexpr std::uint32_t kBlockedRetrySeconds = 60;

// Behind a proxy the cookie alone verifies, so the doorman has no worker to tell and no frame to send.
class NoWire final : public responder::FrameSink {
  bool admit(const engine::Pass& /*pass*/) override { return true; }
  std::span<std::uint8_t> reserve() override { return {}; }
  void commit(std::size_t /*size*/) override {}
};

template <typename Number>
bool read_number(std::string_view text, Number& number) {
  const auto [stop, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc{} && stop == text.end();
}

// The proxy's own line and the client's could not be told apart.
std::optional<std::string_view> only_header(const wire::RequestHead& call, const char* lower,
                                            const char* shown) {
  std::optional<std::string_view> found;
  call.for_each_header(lower, [&](std::string_view value) {
    if (found) throw Refusal(shown, "must be given once: have the proxy replace the client's");
    found = value;
  });
  return found;
}

std::string original_head(const HttpRequest& http) {
  const std::string text = "GET / HTTP/1.1\r\n" + http.fields;
  const wire::RequestHead call{text};
  const std::string_view uri = only_header(call, "x-original-uri", "X-Original-URI").value_or("");
  const std::string_view method = only_header(call, "x-original-method", "X-Original-Method").value_or("GET");
  if (uri.empty()) throw Refusal("X-Original-URI", "must be the request's path and query");
  if (method.empty() || method.find_first_of(" \t") != std::string_view::npos) {
    throw Refusal("X-Original-Method", "must be one word");
  }
  return fmt::format("{} {} HTTP/1.1\r\n{}\r\n", method, uri, http.fields);
}

void add_header_lines(HttpResponse& response, std::string_view lines) {
  while (!lines.empty()) {
    std::string_view value = wire::take_item(lines, '\n');
    const std::string_view name = wire::take_item(value, ':');
    if (name == "Content-Type") {
      response.content_type = wire::trim(value);
    } else if (name != "Content-Length" && name != "Connection" && name != "Cache-Control") {
      response.headers.emplace_back(name, wire::trim(value));
    }
  }
}

// From what the slow path would have sent.
HttpResponse response_from(std::string_view text) {
  const std::size_t head_size = text.find("\r\n\r\n");
  HttpResponse response{.body = std::string{text.substr(head_size + 4)}};
  std::string_view lines = text.substr(0, head_size);
  read_number(wire::take_item(lines, '\n').substr(sizeof "HTTP/1.1", 3), response.status);
  add_header_lines(response, lines);
  return response;
}

}  // namespace

struct EdgeCheck::Question {
  Question(const HttpRequest& http, const policy::Snapshot& policy, Instant now) : text(original_head(http)) {
    read_options(http.query, policy);
    const auto peer = wire::forwarded_address(only_header(head, "x-real-ip", "X-Real-IP").value_or(""));
    if (!peer) throw Refusal("X-Real-IP", "must be the client's address");
    const auto is_trusted = [&](Address hop) { return policy.lists->has(hop, Listing::trusted, now); };
    address = is_trusted(*peer) ? wire::forwarded_client(head, is_trusted).value_or(*peer) : *peer;
  }

  void read_options(std::string_view query, const policy::Snapshot& policy) {
    std::string_view name;
    while (!query.empty()) {
      std::string_view value = wire::take_item(query, '&');
      const std::string_view key = wire::take_item(value, '=');
      if (key == "service") name = value;
      if (key == "status" && !(read_number(value, status) && status >= 400 && status <= 599)) {
        throw Refusal("status", "must be 400 to 599");
      }
    }
    const auto& all = policy.services->all();
    service = !name.empty() ? policy.services->named(name) : all.empty() ? nullptr : &all.front();
    if (service == nullptr) throw Refusal("service", "names no service");
  }

  std::string text;
  wire::RequestHead head{text};
  Address address;
  const policy::Service* service = nullptr;
  unsigned status = 0;  // For every refusal, if the proxy needs one.
};

struct EdgeCheck::Verdict {
  std::optional<Referral> refusal;
  policy::Ruling ruling;
};

EdgeCheck::Verdict EdgeCheck::judge(const Question& question, const policy::Snapshot& policy, Instant now) {
  const Listing listing = policy.lists->match(question.address, question.service->id, now);
  if (listing == Listing::allowed) return {};
  if (listing == Listing::blocked) return {Referral{.retry_after = kBlockedRetrySeconds}};

  policy::RuleMatch match;
  std::unique_lock lock{mutex_};
  policy.rules->match(question.head, question.service->id, now, policy::RuleSet::kNotAWorker, match);
  while (!held_until_.empty() && held_until_.top() <= now) held_until_.pop();
  const bool can_hold = held_until_.size() < kMaxHeld;
  lock.unlock();

  const ClientId client{question.address};
  const bool challengeable =
      match.may_challenge() && listing != Listing::trusted && !policy.challenge->exempts(question.address) &&
      !policy.pass_keys->solved_at(question.head, client, *question.service, second_of(now));
  if (match.challenged && challengeable) return {Referral{.answer = Referral::Answer::challenge}};
  const policy::Ruling ruling =
      policy.rule_book->apply(match, {question.head, client, now, policy::RuleSet::kNotAWorker, challengeable,
                                      can_hold, ask_fleet_ ? &ask_fleet_ : nullptr});
  if (ruling.refuses()) return {engine::refusal_of(ruling).referral};
  if (ruling.hold > Duration::zero()) {
    lock.lock();
    held_until_.push(now + ruling.hold);
  }
  return {.ruling = ruling};
}

HttpResponse EdgeCheck::check(const HttpRequest& http, const policy::Snapshot& policy, Instant now) {
  const Question question{http, policy, now};
  const auto [refusal, ruling] = judge(question, policy, now);
  ++(refusal ? refused : passed);
  if (!policy.enforce) return {.status = 204};
  if (!refusal) {
    HttpResponse response{.status = 204, .delay = ruling.hold};
    if (ruling.rule != nullptr) {
      add_header_lines(response, responder::rate_limit_headers(*ruling.rule, ruling.grant.remaining,
                                                               ruling.reset_seconds()));
    }
    return response;
  }
  // With a status of its own the proxy does not read the body, and an unread one costs it the connection.
  HttpResponse response = question.status != 0 && refusal->answer == Referral::Answer::challenge
                              ? HttpResponse{}
                              : render(question, *refusal, policy, now);
  if (question.status != 0) {
    response.status = question.status;
    response.body.clear();
  }
  response.headers.emplace_back("X-Seawall-Verdict",
                                refusal->answer == Referral::Answer::challenge
                                    ? std::string{kChallengeVerdict}
                                    : fmt::format("{}-{}", refusal->rule, refusal->retry_after));
  return response;
}

HttpResponse EdgeCheck::answer(const HttpRequest& http, const policy::Snapshot& policy, Instant now) {
  const Question question{http, policy, now};
  std::string_view verdict =
      only_header(question.head, "x-seawall-verdict", "X-Seawall-Verdict").value_or("");
  Referral referral;
  if (verdict == kChallengeVerdict) {
    referral.answer = Referral::Answer::challenge;
  } else if (!read_number(wire::take_item(verdict, '-'), referral.rule) ||
             !read_number(verdict, referral.retry_after)) {
    throw Refusal("X-Seawall-Verdict", "must be what /edge/check gave");
  }
  return render(question, referral, policy, now);
}

HttpResponse EdgeCheck::render(const Question& question, const Referral& referral,
                               const policy::Snapshot& policy, Instant now) {
  Referral addressed = referral;
  addressed.service = question.service->id;
  addressed.client = ClientId{question.address};
  addressed.behind_proxy = true;
  NoWire no_wire;
  const std::lock_guard lock{mutex_};
  return response_from(doorman_.answer({question.head, addressed, now}, {policy, now, no_wire}));
}

}  // namespace seawall::control
