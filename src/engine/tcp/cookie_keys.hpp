#pragma once

#include "challenge/derived_seed.hpp"
#include "net/cookie.hpp"

namespace seawall::engine {

// Cookies under a worker's own key, or under one that the nodes of a fleet share.
class CookieKeys : public net::Cookies {
 public:
  explicit CookieKeys(const Seed& seed) : Cookies(seed), previous_(seed) {}

  // From now on the key follows that of the passes. After a rotation, cookies of the last one run out.
  void follow(const challenge::PassKeys& keys, std::uint32_t second) {
    if (keys.current() == followed_) [[likely]]
      return;
    followed_ = keys.current();
    static_cast<Cookies&>(*this) = Cookies{derive_seed(followed_, challenge::SeedPurpose::cookies)};
    previous_ = Cookies{derive_seed(keys.previous(), challenge::SeedPurpose::cookies)};
    previous_good_until_ = second + kLongestLife;
  }

  std::optional<Match> check_handshake(const net::Flow& flow, net::Seq seq, net::Seq ack,
                                       std::uint32_t second) const {
    const std::optional<Match> match = Cookies::check_handshake(flow, seq, ack, second);
    if (second >= previous_good_until_ || (match && match->offset == 0)) return match;
    const std::optional<Match> earlier = previous_.check_handshake(flow, seq, ack, second);
    return earlier ? earlier : match;
  }
  bool check_probe(const net::Flow& flow, net::Seq cookie, std::uint32_t second) const {
    return Cookies::check_probe(flow, cookie, second) ||
           (second < previous_good_until_ && previous_.check_probe(flow, cookie, second));
  }

 private:
  Cookies previous_;
  std::uint32_t previous_good_until_ = 0;
  challenge::PassKeys::Secret followed_{};
};

}  // namespace seawall::engine
