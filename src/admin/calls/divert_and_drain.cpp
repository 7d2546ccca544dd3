#include <fmt/core.h>

#include "admin/calls/fields.hpp"
#include "admin/routed_node.hpp"

namespace seawall::admin {
namespace {

RoutedNode& routed_node_of(const Call& call) {
  if (call.node.routed == nullptr) throw api::conflict(R"(the topology is not "routed")");
  return *call.node.routed;
}

// An address has one spelling, so that a diversion can be ended by any.
std::string read_target(const std::string& text) {
  if (text.empty()) throw RequestError("target", "must be a service, or one of its addresses");
  const std::optional<Address> address = Address::parse(text);
  return address ? address->to_string() : text;
}

void require_service(const Call& call, const std::string& target) {
  if (bgp::Diversions::services_of(target, *call.node.store.state()->snapshot.services).empty())
    throw RequestError("target", quote(target) + " is neither a service nor a protected address");
}

void announce_diversion(const Call& call, const std::string& kind, const std::string& target,
                        const std::string& comment) {
  const std::string text = comment.empty() ? target : fmt::format("{}: {}", target, comment);
  call.node.store.announce(state::make_event(kind, call.actor, text, call.now), call.now);
}

}  // namespace

v1::DiversionsReply list_diversions(const Call& call, const v1::DiversionsRequest& /*request*/) {
  return routed_node_of(call).diversions(call.now);
}

v1::DiversionsReply divert(const Call& call, const v1::DivertRequest& request) {
  RoutedNode& node = routed_node_of(call);
  v1::Diversion diversion;
  diversion.set_target(read_target(request.target()));
  require_service(call, diversion.target());
  set_attribution(diversion, {call.actor, read_comment(request.comment()), call.now},
                  read_expiry(request.has_ttl(), request.ttl(), call.now));
  node.divert(diversion, call.now);
  announce_diversion(call, "divert_on", diversion.target(), diversion.comment());
  return node.diversions(call.now);
}

v1::DiversionsReply undivert(const Call& call, const v1::UndivertRequest& request) {
  RoutedNode& node = routed_node_of(call);
  const std::string target = read_target(request.target());
  const std::string comment = read_comment(request.comment());
  node.undivert(target, call.now) ? announce_diversion(call, "divert_off", target, comment)
                                  : require_service(call, target);

  v1::DiversionsReply reply = node.diversions(call.now);
  const std::shared_ptr<const config::ServiceMap> services = call.node.store.state()->snapshot.services;
  const auto ended = bgp::Diversions::services_of(target, *services);
  for (const v1::Diversion& other : reply.diversions()) {
    const auto kept = bgp::Diversions::services_of(other.target(), *services);
    if (const auto both = std::ranges::find_first_of(ended, kept); both != ended.end()) {
      reply.add_warnings(printable(
          fmt::format("{} stays diverted, for {} by {}", (*both)->name, other.target(), other.actor())));
      break;
    }
  }
  return reply;
}

v1::DiversionsReply drain(const Call& call, const v1::DrainRequest& request) {
  RoutedNode& node = routed_node_of(call);
  if (!request.has_on()) throw RequestError("on", "must be true or false");
  const std::string comment = read_comment(request.comment());
  if (node.set_draining(request.on(), call.now) != request.on()) {
    call.node.store.announce(
        state::make_event(request.on() ? "drain_on" : "drain_off", call.actor, comment, call.now), call.now);
  }
  return node.diversions(call.now);
}

}  // namespace seawall::admin
