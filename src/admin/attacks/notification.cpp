#include "admin/attacks/notification.hpp"

#include <fmt/format.h>

#include "api/attack_text.hpp"
#include "api/json.hpp"
#include "api/text.hpp"

namespace seawall::admin {
namespace {

using api::json_string;

std::string details_of(const v1::Attack& attack) {
  std::string text;
  for (int index = 0; index < std::min(attack.sources_size(), 3); ++index) {
    const v1::AttackSource& source = attack.sources(index);
    text += (index == 0 ? "Top sources: " : ", ") + source.prefix();
    if (source.has_network()) text += fmt::format(" ({})", api::describe_network(source.network()));
  }
  return fmt::format("{}{}More: seawallctl attacks {}", text, text.empty() ? "" : ". ", attack.id());
}

// An attacker chooses the path in a vector, and must not get a link or a mention into the channel.
std::string slack_message(const v1::Attack& attack, const std::string& node) {
  std::string text;
  for (const char letter :
       fmt::format("Attack {} on {}: {}\n{}", attack.id(), node, attack.summary(), details_of(attack)))
    text += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : std::string{letter};
  return fmt::format(
      R"({{"text":{},"mrkdwn":false,"parse":"none","unfurl_links":false,"unfurl_media":false}})",
      json_string(text));
}

// Alertmanager's usual templates pass an annotation on to Slack as it is.
std::string annotation(std::string_view text) {
  std::string escaped;
  for (const char letter : text)
    escaped += letter == '<' ? "%3C" : letter == '>' ? "%3E" : std::string{letter};
  return json_string(escaped);
}

// The labels identify the alert, so they hold nothing that changes.
std::string alertmanager_alerts(const v1::Attack& attack, const std::string& node) {
  google::protobuf::Timestamp ends = attack.until();
  if (attack.ongoing()) ends.set_seconds(ends.seconds() + 4 * kReminderPeriod / std::chrono::seconds{1});
  return fmt::format(
      R"([{{"labels":{{"alertname":"SeawallAttack","severity":"warning","instance":{},"service":{},"attack":"{}"}},)"
      R"("annotations":{{"summary":{},"description":{}}},"startsAt":"{}","endsAt":"{}"}}])",
      json_string(node), json_string(attack.service()), attack.id(), annotation(attack.summary()),
      annotation(details_of(attack)), api::format_time(attack.since()), api::format_time(ends));
}

}  // namespace

std::optional<std::string> notification_of(const v1::Attack& attack, AttackStage stage,
                                           config::WebhookFormat format, const std::string& node) {
  if (format == config::WebhookFormat::alertmanager) return alertmanager_alerts(attack, node);
  if (stage == AttackStage::going_on) return std::nullopt;
  if (format == config::WebhookFormat::slack) return slack_message(attack, node);
  return fmt::format(R"({{"kind":"{}","time":"{}","node":{},"service":{},"comment":{},"attack":{}}})",
                     stage == AttackStage::start ? "attack_start" : "attack_end",
                     api::format_time(attack.until()), json_string(node), json_string(attack.service()),
                     json_string(attack.summary()), api::to_json(attack));
}

}  // namespace seawall::admin
