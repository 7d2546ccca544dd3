#include <fmt/core.h>
#include <sys/un.h>

#include "base/text.hpp"
#include "config_reader/sections/readers.hpp"

namespace seawall::config {
namespace {

constexpr std::string_view kUnixScheme = "unix:";

// Checks HOST:PORT, and tells whether only this machine can reach it.
bool is_loopback_listener(const Value& value) {
  const std::string_view text = value.text();
  const std::size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::optional<Address> address = Address::parse(bracketed ? trim(host, "[]") : host);
  const bool host_is_valid = address ? address->is_v4() != bracketed : host == "localhost";
  if (!parse_number<std::uint16_t>(digits) || !host_is_valid) {
    value.refuse(quote(text) +
                 " is not an address and port to listen on, such as 127.0.0.1:9470 or [::1]:9470");
  }
  return !address || *address == Address{0, 1} || (address->is_v4() && address->as_v4() >> 24 == 127);
}

std::string read_socket_address(const Value& value) {
  std::string path = value.text().substr(kUnixScheme.size());
  if (path.starts_with("///")) path.erase(0, 2);
  if (path.empty()) value.refuse("names no socket after the colon");
  path = value.beside_config(path).string();
  if (path.size() >= sizeof(sockaddr_un::sun_path)) {
    value.refuse(fmt::format("the path of a socket can be at most {} bytes, and {} is {}",
                             sizeof(sockaddr_un::sun_path) - 1, quote(path), path.size()));
  }
  return std::string{kUnixScheme} + path;
}

std::string read_grpc_listener(const Value& value, bool has_tls) {
  if (value.text().starts_with(kUnixScheme)) return read_socket_address(value);
  if (!is_loopback_listener(value) && !has_tls)
    value.refuse("off loopback it needs mutual TLS: set grpc_certificate, grpc_key and grpc_client_ca");
  return value.text();
}

std::string read_http_listener(const Value& value, bool has_tls) {
  if (!is_loopback_listener(value) && !has_tls)
    value.warn("off loopback, /edge/* needs TLS: set http_certificate and http_key");
  return value.text();
}

std::string read_webhook(const Value& value) {
  std::string_view rest = value.text();
  const bool has_scheme = rest.starts_with("http://") || rest.starts_with("https://");
  if (has_scheme) rest.remove_prefix(rest.find("//") + 2);
  if (!has_scheme || rest.empty() || rest.starts_with('/') || contains(rest, " ")) {
    value.refuse("must be a URL such as https://alerts.example/seawall");
  }
  return value.text();
}

}  // namespace

void read_admin(Section& section, AdminConfig& admin) {
  const bool grpc_has_tls = section.files_together({{"grpc_certificate", &admin.grpc_certificate},
                                                    {"grpc_key", &admin.grpc_key},
                                                    {"grpc_client_ca", &admin.grpc_client_ca}});
  section.get("grpc", admin.grpc, read_grpc_listener, grpc_has_tls);
  const bool http_has_tls =
      section.files_together({{"http_certificate", &admin.http_certificate}, {"http_key", &admin.http_key}});
  section.get("http", admin.http, read_http_listener, http_has_tls);
  section.get("webhook", admin.webhook, read_webhook);
  section.choice("webhook_format", admin.webhook_format,
                 {{"json", WebhookFormat::json},
                  {"slack", WebhookFormat::slack},
                  {"alertmanager", WebhookFormat::alertmanager}});
}

}  // namespace seawall::config
