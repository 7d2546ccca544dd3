#include "app/ctl/divert_and_drain.hpp"

#include <thread>

namespace seawall::ctl {
namespace {

std::string diversion_table(const v1::DiversionsReply& reply) {
  Table table{{"TARGET", "STATE", "PREFIXES", "EXPIRES", "BY", "COMMENT"}};
  for (const v1::Diversion& one : reply.diversions()) {
    table.add({one.target(), one.state(), joined(one.prefixes(), ","),
               one.has_expires() ? api::format_time(one.expires()) : "never", one.actor(), one.comment()});
  }
  return reply.diversions().empty() ? "nothing is diverted\n" : table.text();
}

Exit divert(const Invocation& invocation) {
  const std::string action = invocation.text("action");
  if (invocation.has("target") == (action == "list"))
    throw Failure(Exit::usage, "divert {} takes {} service or address", action,
                  action == "list" ? "no" : "one");
  if (action == "on") return calling(&Admin::Divert, diversion_table)(invocation);
  if (invocation.has("--ttl")) throw Failure(Exit::usage, "--ttl is only for divert on");
  if (action == "off") return calling(&Admin::Undivert, diversion_table)(invocation);
  return calling(&Admin::ListDiversions, diversion_table)(invocation);
}

Exit drain(const Invocation& invocation) {
  using namespace std::chrono_literals;
  const Duration patience = invocation.has("--wait") ? invocation.duration("--wait") : 1min;
  auto request = invocation.request<v1::DrainRequest>();
  request.set_on(invocation.text("state", "on") == "on");
  auto reply = invocation.client.call(&Admin::Drain, request);
  if (!request.on()) return show(invocation, reply, diversion_table(reply));

  for (const Instant deadline = Clock::now() + patience;
       reply.draining() && !reply.drained() && Clock::now() < deadline;) {
    std::this_thread::sleep_for(100ms);
    reply = invocation.client.call(&Admin::ListDiversions, v1::DiversionsRequest{});
  }
  show(invocation, reply,
       reply.drained() ? "drained: the routes are withdrawn, and no traffic arrives\n"
                       : "not drained: GoBGP has not answered, or a router still sends traffic here\n");
  return reply.drained() ? Exit::ok : Exit::failed;
}

}  // namespace

std::string routing_section(const v1::StatusReply& reply) {
  if (!reply.has_routing()) return "";
  const v1::Routing& routing = reply.routing();
  Table gateways{{"GATEWAY", "SIDE", "MAC", "STATE"}};
  for (const v1::Gateway& one : routing.gateways())
    gateways.add({one.address(), one.side(), one.mac().empty() ? "-" : one.mac(), one.up() ? "up" : "DOWN"});
  Table frames{{"ROUTING", ">FRAMES", "MEANING"}};
  for (const v1::RoutingCount& one : routing.frames()) {
    if (one.count() > 0) frames.add({one.outcome(), grouped(one.count()), one.text()});
  }
  return sections({line("routed   hands back {}, MTU {}; replies {}; {} announced", routing.handback(),
                        routing.handback_mtu(), routing.sees_return() ? "come through" : "go directly",
                        counted(routing.routes(), "route")),
                   gateways.text(), frames.text()});
}

std::vector<Command> diversion_commands() {
  return {{"divert",
           "Draw a service's traffic to a routed node, or let it go",
           {"divert on www --ttl 1h", "divert on 198.18.0.2", "divert off www", "divert list"},
           {{"action", "ACTION", "", Count::required, {"on", "off", "list"}},
            {"target", "TARGET", "A service, or one of its addresses"},
            kTtlOption,
            kCommentOption},
           divert},
          {"drain",
           "Withdraw a routed node's routes, also across restarts, and wait until no traffic arrives",
           {"drain --comment 'kernel upgrade'", "drain off"},
           {{"state", "STATE", "`off` announces them again", Count::optional, {"on", "off"}},
            {"--wait", "TIME", "At most so long: 1m by default"},
            kCommentOption},
           drain}};
}

}  // namespace seawall::ctl
