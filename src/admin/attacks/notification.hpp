#pragma once

#include <optional>
#include <string>

#include "config/config.hpp"
#include "seawall/v1/admin.pb.h"

namespace seawall::admin {

enum class AttackStage : std::uint8_t { start, going_on, end };

// Alertmanager resolves an alert that is not sent again.
inline constexpr Duration kReminderPeriod = std::chrono::minutes{1};

// The JSON for the webhook. Nothing if that format has no use for this stage. `node` is this machine's name.
std::optional<std::string> notification_of(const v1::Attack& attack, AttackStage stage,
                                           config::WebhookFormat format, const std::string& node);

}  // namespace seawall::admin
