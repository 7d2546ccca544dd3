#include "seawall/responder/pages.hpp"

#include <fmt/compile.h>

#include <array>
#include <charconv>
#include <ctime>

#include "seawall/policy/passes.hpp"

namespace seawall::responder {
namespace {

constexpr std::string_view kHtml = "text/html; charset=utf-8";
constexpr std::string_view kRedirect = "307 Temporary Redirect";

// The weight of the most specific range that covers the type.
double weight_of(std::string_view accept, std::string_view type, std::string_view whole_group) {
  double weight = 0;
  int best_fit = 0;
  while (!accept.empty()) {
    std::string_view parameters = wire::take_item(accept, ',');
    const std::string_view range = wire::take_item(parameters, ';');
    const int fit = wire::equals_lower(range, type)          ? 3
                    : wire::equals_lower(range, whole_group) ? 2
                    : range == "*/*"                         ? 1
                                                             : 0;
    if (fit <= best_fit) continue;
    best_fit = fit;
    weight = 1;
    while (!parameters.empty()) {
      const std::string_view parameter = wire::take_item(parameters, ';');
      if (wire::equals_lower(parameter.substr(0, 2), "q=")) {
        std::from_chars(parameter.data() + 2, parameter.data() + parameter.size(), weight);
      }
    }
  }
  return weight;
}

// Above zero for HTML, and below for JSON.
double leaning_of(const wire::RequestHead& request) {
  const std::string_view accept = request.header("accept").value_or("");
  return weight_of(accept, "text/html", "text/*") - weight_of(accept, "application/json", "application/*");
}

}  // namespace

bool prefers_html(const wire::RequestHead& request) {
  return leaning_of(request) > 0;
}

std::string same_site_reference(std::string_view target) {
  std::string reference;
  // "//host" names a site, and "/.//host" is that same path on this one.
  if (target.starts_with("//")) reference = "/.";
  if (!target.starts_with('/')) reference = "/";
  for (const char letter : target) {
    const auto byte = static_cast<unsigned char>(letter);
    // Browsers read a backslash as a slash.
    const bool safe =
        byte > ' ' && byte < 0x7f && std::string_view{"\\\"<>"}.find(letter) == std::string_view::npos;
    safe ? reference += letter : reference += fmt::format("%{:02X}", byte);
  }
  return reference;
}

void Pages::begin(std::string_view status, Instant now) {
  if (date_second_ != second_of(now)) {
    date_second_ = second_of(now);
    const std::time_t time = date_second_;
    std::tm parts{};
    std::array<char, 32> text{};
    date_.assign(text.data(), std::strftime(text.data(), text.size(), "%a, %d %b %Y %H:%M:%S GMT",
                                            gmtime_r(&time, &parts)));
  }
  body_.clear();
  response_.assign("HTTP/1.1 ").append(status).append("\r\nCache-Control: no-store\r\nConnection: close\r\n");
  add_header("Date", date_);
}

void Pages::add_header(std::string_view name, std::string_view value) {
  response_.append(name).append(": ").append(value).append("\r\n");
}

std::string_view Pages::finish(const wire::RequestHead& request, std::string_view content_type) {
  if (!body_.empty()) add_header("Content-Type", content_type);
  add_header("Content-Length", fmt::format_int{body_.size()}.c_str());
  response_ += "\r\n";
  if (request.method() != "HEAD") response_ += body_;
  return response_;
}

std::string_view Pages::explain(const wire::RequestHead& request, std::string_view error,
                                std::string_view title, std::string_view advice, std::string_view more) {
  if (prefers_html(request)) {
    body_.append(
        "<!DOCTYPE html>\n<html lang=\"en\"><meta name=\"viewport\" content=\"width=device-width\"><title>");
    body_.append(title)
        .append("</title><h1>")
        .append(title)
        .append("</h1><p>")
        .append(advice)
        .append("</p></html>\n");
    return finish(request, kHtml);
  }
  body_.append(R"({"error":")").append(error).append(R"(","message":")").append(title).append(". ");
  body_.append(advice).append("\"").append(more).append("}\n");
  return finish(request, "application/json");
}

std::string_view Pages::too_many_requests(const wire::RequestHead& request, std::uint32_t retry_after,
                                          Instant now, std::string_view headers) {
  const std::string_view accept = request.header("accept").value_or("");
  const bool head_only = request.method() == "HEAD";
  KeptRefusal& kept = refusals_[(accept.size() + retry_after) % refusals_.size()];
  if (kept.response.empty() || kept.second != second_of(now) || kept.retry_after != retry_after ||
      kept.head_only != head_only || kept.accept != accept || kept.headers != headers) {
    kept.second = second_of(now);
    kept.retry_after = retry_after;
    kept.head_only = head_only;
    kept.accept = accept;
    kept.headers = headers;
    kept.response = write_too_many_requests(request, retry_after, now, headers);
  }
  return kept.response;
}

std::string_view Pages::write_too_many_requests(const wire::RequestHead& request, std::uint32_t retry_after,
                                                Instant now, std::string_view headers) {
  begin("429 Too Many Requests", now);
  response_ += headers;
  add_header("Retry-After", fmt::format_int{retry_after}.c_str());
  fmt::memory_buffer text;
  fmt::format_to(fmt::appender{text}, FMT_COMPILE("Try again in {} second{}."), retry_after,
                 retry_after == 1 ? "" : "s");
  const std::size_t advice = text.size();
  fmt::format_to(fmt::appender{text}, FMT_COMPILE(R"(,"retry_after":{})"), retry_after);
  const std::string_view both{text.data(), text.size()};
  return explain(request, "too_many_requests", "Too many requests", both.substr(0, advice),
                 both.substr(advice));
}

std::string_view Pages::head_too_large(const wire::RequestHead& request, Instant now) {
  begin("431 Request Header Fields Too Large", now);
  return explain(request, "head_too_large", "The request is too large",
                 "Its address and headers, with cookies, can have at most 16 KiB together.");
}

std::string_view Pages::body_too_large(const wire::RequestHead& request, Instant now) {
  begin("413 Content Too Large", now);
  return explain(request, "body_too_large", "The request is too large",
                 "Its body is longer than this site accepts.");
}

std::string_view Pages::challenge(const wire::RequestHead& request, const Challenge& challenge,
                                  const policy::ChallengeSettings& settings, Instant now) {
  begin("403 Forbidden", now);
  add_header("Seawall-Challenge", challenge.reference);
  if (leaning_of(request) < 0) {
    return explain(request, "challenge_required", "A browser check is needed",
                   "Open or reload this site in a browser.",
                   fmt::format(FMT_COMPILE(R"(,"reference":"{}")"), challenge.reference));
  }
  append_challenge_page(body_, request, challenge, settings);
  return finish(request, kHtml);
}

// A pass is of no use from another address. Marked Secure, it would keep http: pages from setting theirs.
void Pages::add_pass(const PassCookie& pass) {
  add_header("Set-Cookie", fmt::format(FMT_COMPILE("{}={}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax"),
                                       policy::kPassCookie, pass.value, pass.seconds_left));
  add_header("Set-Cookie", fmt::format(FMT_COMPILE("{}=; Path=/; Max-Age=0"), policy::kAnswerCookie));
}

std::string_view Pages::come_in(const wire::RequestHead& request, const PassCookie& pass, Instant now) {
  begin(kRedirect, now);
  add_pass(pass);
  add_header("Location", same_site_reference(request.target()));
  return finish(request, {});
}

std::string_view Pages::not_yet(const wire::RequestHead& request, const PassCookie& pass, Instant now) {
  begin("503 Service Unavailable", now);
  add_pass(pass);
  add_header("Retry-After", "1");
  // A refresh is always a GET.
  if (request.method() == "GET") add_header("Refresh", "1");
  return explain(request, "busy", "The check is done", "Try again in 1 second.");
}

std::string_view Pages::try_again(const wire::RequestHead& request, Instant now) {
  begin(kRedirect, now);
  add_header("Location", same_site_reference(request.target()));
  return finish(request, {});
}

}  // namespace seawall::responder
