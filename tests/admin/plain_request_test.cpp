#include "admin/server/plain_request.hpp"

#include <gtest/gtest.h>

#include "support/dice.hpp"

namespace seawall::admin {
namespace {

constexpr std::string_view kPlain =
    "POST /edge/rate/check?a=b HTTP/1.1\r\nauthorization:  Bearer t \r\nX-Seawall-Token: s\r\n"
    "Content-Length: 2\r\n\r\n{}";

TEST(PlainRequest, IsReadOnlyWhenItIsWhole) {
  HttpRequest request;
  for (std::size_t size = 0; size < kPlain.size(); ++size)
    ASSERT_EQ(read_plain_request(kPlain.substr(0, size), request), 0U);
  ASSERT_EQ(read_plain_request(std::string{kPlain} + "GET", request), kPlain.size());
  EXPECT_EQ(std::tie(request.method, request.path, request.query, request.authorization, request.proxy_token,
                     request.body),
            std::tuple("POST", "/edge/rate/check", "a=b", "Bearer t", "s", "{}"));
  EXPECT_EQ(request.fields, "authorization: Bearer t\r\nContent-Length: 2\r\n");
}

TEST(PlainRequest, LeavesAllThatCouldBeReadTwoWays) {
  HttpRequest request;
  for (const std::string line :
       {"Transfer-Encoding: chunked", "Content-Length: 0\r\nContent-Length: 0", "Content-Length: +0",
        "Content-Length : 0", "Connection: close", "Expect: 100-continue", "A: b\r\n c", "A: b\nC: d",
        "Authorization: a\r\nAuthorization: b", "A"})
    EXPECT_EQ(read_plain_request("GET / HTTP/1.1\r\n" + line + "\r\n\r\n", request), 0U) << line;
  for (const std::string line : {"GET / HTTP/1.0", "HEAD / HTTP/1.1", "GET  / HTTP/1.1", "GET HTTP/1.1"})
    EXPECT_EQ(read_plain_request(line + "\r\n\r\n", request), 0U) << line;
}

TEST(PlainRequest, EndsAtItsBodyWhateverIsChanged) {
  test::SeededDice dice{1};
  HttpRequest request;
  for (int round = 0; round < 5000; ++round) {
    std::string text{kPlain};
    text[dice.below(text.size())] = static_cast<char>(dice.below(256));
    if (const std::size_t size = read_plain_request(text, request); size != 0) {
      ASSERT_EQ(size, text.find("\r\n\r\n") + 4 + request.body.size()) << text;
    }
  }
}

}  // namespace
}  // namespace seawall::admin
