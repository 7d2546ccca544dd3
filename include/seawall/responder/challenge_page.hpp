#pragma once

#include <string>

#include "seawall/policy/challenge_settings.hpp"
#include "seawall/wire/request_head.hpp"

namespace seawall::responder {

struct Challenge {
  std::string token;
  std::string reference;
};

// The operator's page or the built-in one, filled in for one request.
void append_challenge_page(std::string& page, const wire::RequestHead& request, const Challenge& challenge,
                           const policy::ChallengeSettings& settings);

}  // namespace seawall::responder
