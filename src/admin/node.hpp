#pragma once

#include "admin/attacks/attack_store.hpp"
#include "admin/learning/node_learning.hpp"
#include "admin/monitor.hpp"
#include "admin/quota/edge_check.hpp"
#include "admin/quota/wire_boxes.hpp"
#include "admin/routed_node.hpp"
#include "bgp/null_routes.hpp"
#include "fleet/fleet.hpp"
#include "quota/redis/fleet_counts.hpp"
#include "state/event_log.hpp"
#include "state/reloader.hpp"
#include "state/service_tokens.hpp"
#include "supervisor/bypass_controller.hpp"
#include "supervisor/inspector_supervisor.hpp"

namespace seawall::admin {

// The parts of a daemon that [quota] configures.
struct NodeQuotas {
  NodeQuotas(state::Store& store, dataplane::Dataplane& dataplane);

  WireBoxes wire_boxes;
  quota::LocalQuotas local;
  std::unique_ptr<quota::FleetCounts> fleet;  // Null without a Redis.
  EdgeCheck edge;
};

// The parts of a running daemon that the admin API reads and changes.
struct Node {
  state::Reloader& reloader;
  dataplane::Dataplane& dataplane;
  state::Store& store;
  state::EventLog& events;
  Monitor& monitor;
  supervisor::BypassController& bypass_controller;
  supervisor::InspectorSupervisor& inspector;
  NodeQuotas& quotas;
  RequestRanking& ranking;
  NodeLearning& learning;
  std::vector<std::string> start_warnings;
  std::mutex capture_mutex;
  bgp::NullRoutes* null_routes = nullptr;  // Null without [bgp].
  fleet::Fleet* fleet = nullptr;           // Null without [fleet].
  RoutedNode* routed = nullptr;            // Null without [routing].
  AttackStore attacks{store.state()->config->state_dir / "attacks"};
  state::ServiceTokens service_tokens{store.state()->config->state_dir / "service-tokens"};
};

}  // namespace seawall::admin
