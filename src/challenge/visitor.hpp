#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// What the pages for visitors have in common.
namespace seawall::challenge {

// HTML: a link, if the operator's text is a URL or a mail address.
std::string contact_html(std::string_view contact);
// The client wrote the host, and a template may put it anywhere, so only what a host name can hold is kept.
std::string_view shown_host(std::string_view host);
// "18 seconds", "3 minutes" or "11 hours". It rounds up, so that no one returns too early.
std::string wait_in_words(std::uint32_t seconds);

}  // namespace seawall::challenge
