#include "engine/requests/hello_reader.hpp"

#include "engine/requests/request_sample.hpp"
#include "net/client_hello.hpp"

namespace seawall::engine {
namespace {

// Null if the ClientHello may be a proxy's own.
const Address* sender_of_hello(WorkerState& state, const PacketContext& context,
                               const Connection& connection) {
  if (!context.proxied) return &context.packet.source;
  const ConnectionDetail& detail = state.connections.detail_of(connection);
  const bool is_named = detail.proxy == ProxyHeaderState::named_client && state.may_name_client(context) &&
                        !state.poll.policy->lists->has(detail.proxy_client, tables::Listing::trusted,
                                                       context.service->id, state.poll.now);
  return is_named ? &detail.proxy_client : nullptr;
}

// Plain HTTP gets the origin's own error page. Anything else might be TLS to a more lenient reader. A
// signature alone is no reason to refuse it, since no operator has asked for that.
std::optional<Refusal> decide_unreadable_hello(const WorkerState& state, const PacketContext& context,
                                               const Connection& connection, bool is_text) {
  if (is_text || connection.picked_up || !state.poll.policy->rules->applies_to_hellos(context.service->id))
    return std::nullopt;
  return Refusal::reset_only(Reason::unreadable_request);
}

std::optional<Refusal> apply_hello_rules(WorkerState& state, PacketContext& context,
                                         const Connection& connection, Address sender,
                                         const net::HelloView& hello) {
  constexpr std::string_view field = "host:";
  std::array<char, field.size() + net::HelloView::kLongestName> line;
  const char* end = std::ranges::copy(hello.server_name, std::ranges::copy(field, line.data()).out).out;
  const http::RequestHead head{"", "/", {line.data(), end}};
  const rules::Request request{
      .head = head, .from = {sender}, .worker = state.worker, .ja4 = hello.ja4.text()};
  const bool verified = context.proxied ? state.poll.policy->is_never_challenged(sender, context.service->id)
                                        : state.is_verified_or_exempt(context);
  const rules::Decision decision = state.request_policy(context).decide_hello(
      request, verified || is_regular(state, context, {request.from.client, state.hash}, false),
      !connection.unproven);
  if (!decision.refuses()) return std::nullopt;
  if (context.proxied) context.who = {request.from.client, state.hash};
  conclude_request(state, context, decision, !context.proxied && !connection.unproven);
  return Refusal::reset_only(decision.reason);
}

}  // namespace

bool guards_hellos(const WorkerState& state, const PacketContext& context) {
  const rules::Snapshot& policy = *state.poll.policy;
  const ServiceId service = context.service->id;
  return !context.is_fully_exempt() &&
         (policy.rules->applies_to_hellos(service) ||
          (policy.request_signatures && policy.request_signatures->applies_to_hellos(service)));
}

std::optional<Refusal> decide_hello(WorkerState& state, PacketContext& context, const Connection& connection,
                                    std::span<std::uint8_t> stream) {
  const Address* sender = sender_of_hello(state, context, connection);
  if (sender == nullptr) return std::nullopt;
  const bool is_allowed = context.proxied
                              ? state.poll.policy->listing_of(*sender, context.service->id, state.poll.now) ==
                                    tables::Listing::allowed
                              : context.exempt;
  const bool is_guarded = !is_allowed && guards_hellos(state, context);
  const bool is_text = !stream.empty() && is_letter(static_cast<char>(stream[0]));
  RequestSample* sample = connection.unproven || !net::begins_client_hello(stream)
                              ? nullptr
                              : state.observations.requests.offer(context.service->id);
  if (!is_guarded && sample == nullptr) [[likely]]
    return std::nullopt;

  const std::optional<net::HelloView> hello = net::HelloView::read(stream);
  std::optional<Refusal> refusal;
  if (is_guarded) {
    refusal = hello ? apply_hello_rules(state, context, connection, *sender, *hello)
                    : decide_unreadable_hello(state, context, connection, is_text);
  }
  if (sample != nullptr) {
    fill_sample(*sample, ClientId{*sender}, refusal ? refusal->reason : reason_of_passing(context),
                http::RequestHead{""}, hello ? hello->ja4.text() : std::string_view{});
  }
  return refusal;
}

bool HelloReader::needs_order(const PacketContext& context, const Connection& connection) const {
  return state_.connections.detail_of(connection).awaits_hello && context.enforce &&
         (!connection.picked_up || connection.collecting) && guards_hellos(state_, context);
}

ReadResult HelloReader::read(PacketContext& context, Connection& connection, std::uint32_t skipped) {
  const net::Packet& packet = context.packet;
  if (packet.seq().after(connection.next) || packet.fragmented) {
    if (needs_order(context, connection)) return {.unread = true};
    finish(connection);
    return {};
  }
  const Bytes fresh = payload_from(packet, connection.next + skipped);
  if (fresh.empty()) return {};
  const std::optional<Bytes> bytes = join(connection, fresh);
  if (!bytes) return {};

  const std::span<std::uint8_t> copy = std::span{state_.scratch}.first(bytes->size());
  std::ranges::copy(*bytes, copy.begin());
  finish(connection);
  const std::optional<Refusal> refusal = decide_hello(state_, context, connection, copy);
  if (refusal) refusal_ = *refusal;
  return {.refused = refusal.has_value()};
}

// Nothing while more is awaited. A ClientHello that is too long, or has lost its buffer, comes out cut short.
std::optional<Bytes> HelloReader::join(Connection& connection, Bytes fresh) {
  HeadBuffers& heads = state_.heads;
  if (!connection.collecting) {
    if (fresh.size() > HeadBuffers::kUsualHead || !net::is_partial_client_hello(fresh)) return fresh;
    heads.begin(connection);
  }
  if (!heads.has(connection)) return Bytes{};
  const std::size_t room = HeadBuffers::kUsualHead - heads.bytes_of(connection).size();
  heads.append(connection, fresh.first(std::min(fresh.size(), room)));
  const Bytes bytes = heads.bytes_of(connection);
  if (fresh.size() < room && net::is_partial_client_hello(bytes)) return std::nullopt;
  return bytes;
}

void HelloReader::finish(Connection& connection) {
  state_.connections.detail_of(connection).awaits_hello = false;
  state_.heads.release(connection);
}

}  // namespace seawall::engine
