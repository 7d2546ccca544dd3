#include "support/requests.hpp"

#include <fmt/core.h>

#include <array>

namespace seawall::test {
namespace {

std::string decoy_body(std::size_t size) {
  std::string body;
  while (body.size() < size) body += "GET /decoy HTTP/1.1\r\n\r\n0\r\n\r\n";
  return body.substr(0, size);
}

std::string chunked_body(std::mt19937_64& random) {
  std::string body;
  for (auto chunks = random() % 4; chunks > 0; --chunks) {
    const std::size_t size = 1 + random() % 300;
    body += fmt::format("{:x}{}\r\n{}\r\n", size, random() % 4 == 0 ? ";name=value" : "", decoy_body(size));
  }
  return body + (random() % 4 == 0 ? "0\r\nTrailer: x\r\n\r\n" : "0\r\n\r\n");
}

}  // namespace

std::string any_request(std::mt19937_64& random) {
  constexpr std::array methods{"GET", "GET", "HEAD", "POST", "PUT", "PURGE", "BREW", "VERSION-CONTROL"};
  constexpr std::array extras{"",
                              "",
                              "Expect: 100-continue\r\n",
                              "Content-Type: text/plain\r\n",
                              "Upgrade-Insecure-Requests: 1\r\n",
                              "Referer: /a HTTP/1.1\r\n"};
  std::string head = random() % 8 == 0 ? "\r\n" : "";
  head += methods[random() % methods.size()];
  head += " /" + std::string(random() % 100, 'p') + " HTTP/1.1\r\nHost: site.test\r\n";
  head += extras[random() % extras.size()];
  switch (random() % 4) {
    case 0: {
      const std::size_t size = random() % 2000;
      return head + fmt::format("content-LENGTH: {}\r\n\r\n", size) + decoy_body(size);
    }
    case 1:
      return head + "Transfer-Encoding: chunked\r\n\r\n" + chunked_body(random);
    default:
      return head + "\r\n";
  }
}

}  // namespace seawall::test
