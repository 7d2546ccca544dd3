#pragma once

#include <openssl/sha.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "base/client.hpp"
#include "config/service.hpp"
#include "http/request_head.hpp"

namespace seawall::challenge {

inline constexpr std::string_view kPassCookie = "seawall_pass";
// The same pass, in a cookie that browsers also send with other sites' forms and frames.
inline constexpr std::string_view kCrossSitePassCookie = "seawall_cross_site";
inline constexpr std::string_view kAnswerCookie = "seawall_answer";
// Where the challenge's page sends its answer.
inline constexpr std::string_view kAnswerPath = "/.well-known/seawall/answer";

inline bool is_for_answer_path(const http::RequestHead& request) {
  return request.target() == kAnswerPath;
}

// Signs challenges and passes with HMAC-SHA-256. Each is good for one client and one service, for a time,
// and nothing is stored about it. Any thread may use the keys; the checks allocate nothing and take no lock.
class PassKeys {
 public:
  using Secret = std::array<std::uint8_t, 32>;

  static constexpr std::uint32_t kSecondsToAnswer = 300;

  static Secret random_secret();

  PassKeys() : PassKeys(random_secret(), random_secret()) {}
  PassKeys(const Secret& current, const Secret& previous) : current_(current), previous_(previous) {}

  // What the current key signed stays good until the rotation after this one.
  PassKeys rotated() const { return {random_secret(), current()}; }
  const Secret& current() const { return current_.secret; }
  const Secret& previous() const { return previous_.secret; }

  // A new challenge's token. To answer it, find a nonce of up to 20 letters such that the SHA-256 of
  // "CHALLENGE.NONCE" begins with `difficulty` zero bits, and send that text as kAnswerCookie.
  std::string challenge(ClientId client, const config::Service& service, unsigned difficulty,
                        std::uint32_t second) const;
  // When the challenge was issued, if the request answers one. A replayed answer thus gains no time.
  std::optional<std::uint32_t> answered_at(const http::RequestHead& request, ClientId client,
                                           const config::Service& service, std::uint32_t second) const;

  // The value of kPassCookie.
  std::string pass(ClientId client, const config::Service& service, std::uint32_t solved_at,
                   std::uint32_t seconds) const;
  // The time of solving, if the request carries a pass that has not expired. None counts on kAnswerPath, so
  // that a new answer always earns new cookies.
  std::optional<std::uint32_t> solved_at(const http::RequestHead& request, ClientId client,
                                         const config::Service& service, std::uint32_t second) const;

 private:
  enum class Purpose : std::uint8_t { challenge = 'c', pass = 'p' };

  // What a token signs, together with the service's name, which unlike its id is the same after a restart.
  struct Claim {
    Purpose purpose;
    Be64 client;
    Be32 since;
    Be32 terms;  // A challenge's difficulty, or the seconds that a pass lasts.
  };

  // An HMAC key (RFC 2104), with its two padded forms hashed in advance.
  struct Key {
    explicit Key(const Secret& key);
    // The first half of the HMAC.
    std::array<Be64, 2> sign(const Claim& claim, const config::Service& service) const;

    Secret secret;
    SHA256_CTX inner;
    SHA256_CTX outer;
  };

  std::string token(const Claim& claim, const config::Service& service) const;
  std::optional<Claim> verify(std::string_view token, Purpose purpose, ClientId client,
                              const config::Service& service) const;

  Key current_;
  Key previous_;
};

// Whether the request has an answer's cookie, be it right or wrong.
bool carries_answer(const http::RequestHead& request);

// What a challenge or a 429 gives a visitor to quote. It is no secret: it holds their address and the time.
struct Reference {
  ClientId client;
  std::uint32_t second = 0;

  static bool looks_like_one(std::string_view text);
  // Throws Error if it is mistyped.
  static Reference parse(std::string_view text);
  std::string to_string() const;
};

}  // namespace seawall::challenge
