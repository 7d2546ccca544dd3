#pragma once

#include <optional>
#include <string_view>

#include "base/text.hpp"

namespace seawall::http {

// A view of a request's head. It takes any text, even a truncated head, and copies nothing.
class RequestHead {
 public:
  explicit RequestHead(std::string_view text);
  // For a request that is not HTTP/1 text. `lines` has a line "name: value" for each header.
  RequestHead(std::string_view method, std::string_view target, std::string_view lines)
      : method_(method), target_(target), headers_(lines) {
    strip_authority();
  }
  // For HTTP/2, whose pseudo-headers are among the lines.
  static RequestHead of_fields(std::string_view lines);

  std::string_view method() const { return method_; }
  bool is_get_or_head() const { return method_ == "GET" || method_ == "HEAD"; }
  // The path and query, also of a target that is a whole URL.
  std::string_view target() const { return target_; }
  // From the target if that is a whole URL (RFC 9112 3.2.2), and otherwise from the header.
  std::string_view host() const { return authority_.empty() ? header("host").value_or("") : authority_; }

  // Of such a URL, or of HTTP/2's pseudo-header.
  std::string_view authority() const { return authority_; }

  // The first value. `name` is in lower case.
  std::optional<std::string_view> header(std::string_view name) const {
    std::string_view lines = headers_;
    return take_header(lines, name);
  }

  // Calls `visit` with the name and the value of each cookie.
  template <typename Visit>
  void for_each_cookie(Visit visit) const {
    for_each_header("cookie", [&](std::string_view cookies) {
      while (!cookies.empty()) {
        std::string_view value = take_item(cookies, ';');
        const std::string_view name = take_item(value, '=');
        visit(name, value);
      }
    });
  }

  template <typename Visit>
  void for_each_header(std::string_view name, Visit visit) const {
    std::string_view lines = headers_;
    while (const std::optional<std::string_view> value = take_header(lines, name)) visit(*value);
  }

  // Calls `visit` with each header's name, as it was sent, and its value, until that returns false.
  template <typename Visit>
  void for_each_field(Visit visit) const {
    for (std::string_view lines = headers_; !lines.empty();) {
      const std::string_view line = take_item(lines, '\n');
      const std::size_t colon = line.find(':');
      if (colon != line.npos && !visit(line.substr(0, colon), trim(line.substr(colon + 1)))) return;
    }
  }

 private:
  void strip_authority();
  static std::optional<std::string_view> take_header(std::string_view& lines, std::string_view name);

  std::string_view method_;
  std::string_view authority_;
  std::string_view target_;
  std::string_view headers_;
};

// Whether the client that sent this head, or this start of one, expects its connection to stay open after the
// response (RFC 9112 9.3).
bool is_persistent(std::string_view text);

}  // namespace seawall::http
