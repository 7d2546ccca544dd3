#pragma once

#include <span>
#include <string>

#include "config/rule.hpp"
#include "engine/sampling/samples.hpp"
#include "learning/features.hpp"

namespace seawall::learning {

// What a request signature asks of a request. An empty text asks nothing.
struct RequestPattern {
  std::string ja4;
  std::string method;
  std::string path;
  std::string path_prefix;
  std::string user_agent;
  std::string header_order;  // Names, joined by commas.

  config::Rule as_rule(const std::string& name, const std::vector<std::string>& services) const;

  friend bool operator==(const RequestPattern&, const RequestPattern&) = default;
};

// Each field is the hash of a text, so a stored row reveals no path. The fields' numbers are stored too.
Features features_of(const engine::RequestSample& sample);
std::span<const FieldInfo> request_fields();

// What could be seen of a request.
enum class RequestForm : std::uint8_t { cleartext, inspected, client_hello };
RequestForm form_of(const Features& row);

// `example` matches the terms, and supplies their texts.
RequestPattern pattern_of(const Conjunction& terms, const engine::RequestSample& example);

}  // namespace seawall::learning
