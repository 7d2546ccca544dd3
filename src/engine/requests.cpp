#include "seawall/engine/requests.hpp"

#include "seawall/wire/forwarded_for.hpp"

namespace seawall::engine {

bool Requests::is_admitted(const Arrival& arrival, table::Connection& connection) {
  connection.verified = connection.verified || state_.is_admitted(arrival);
  return connection.verified;
}

std::optional<std::uint32_t> Requests::pass_in(const wire::RequestHead& head,
                                               const Arrival& requester) const {
  return state_.turn.policy->pass_keys->solved_at(head, requester.who.client, *requester.service,
                                                  state_.turn.second);
}

// The challenge comes first, so that the request which a browser repeats after it is counted once.
template <typename Admitted>
std::optional<Refusal> Requests::apply_rules(const Arrival& requester, table::Connection& connection,
                                             const wire::RequestHead& head, Admitted admitted) {
  state_.turn.policy->rules->match(head, requester.service->id, state_.turn.now, state_.worker, match_);
  const bool challenged = match_.challenged || state_.is_challenging(requester);
  if (!challenged && match_.limited.empty()) [[likely]]
    return std::nullopt;

  const bool challengeable = (challenged ? !match_.exempt : match_.may_challenge()) && !admitted();
  if (challenged && challengeable) return Refusal::answering(Reason::challenged, Referral::Answer::challenge);
  return rules_.charge(requester, connection, head, match_, challengeable);
}

std::optional<Refusal> Requests::judge(Arrival& arrival, table::Connection& connection,
                                       std::string_view text) {
  const wire::RequestHead head{text};
  if (arrival.proxied) return judge_proxied(arrival, connection, head);
  return apply_rules(arrival, connection, head, [&] {
    if (is_admitted(arrival, connection)) return true;
    // A pass from before a restart, or from another node.
    const std::optional<std::uint32_t> solved_at = pass_in(head, arrival);
    return solved_at && state_.clients.verify(arrival.who, arrival.service->id, *solved_at);
  });
}

// The client is known only by the proxy's word, so it gets no strike and its address is not verified.
std::optional<Refusal> Requests::judge_proxied(Arrival& arrival, table::Connection& connection,
                                               const wire::RequestHead& head) {
  const Turn& turn = state_.turn;
  const table::PrefixTable& lists = *turn.policy->lists;
  const std::optional<Address> client = wire::forwarded_client(
      head, [&](Address address) { return lists.has(address, table::Listing::trusted, turn.now); });
  const table::Listing listing =
      client ? lists.match(*client, arrival.service->id, turn.now) : table::Listing::allowed;
  if (listing == table::Listing::allowed) return std::nullopt;

  Arrival requester = arrival;
  requester.packet.source = *client;
  requester.who = {ClientId{*client}, state_.hash};
  requester.exempt = false;

  std::optional<Refusal> refusal;
  if (listing == table::Listing::blocked) {
    refusal = Refusal::too_many(Reason::blocklisted, 60);
  } else if (const std::optional<Excess> excess = state_.proven.charge_seldom(requester, {Unit::requests})) {
    refusal = Refusal::of(*excess, Rung::throttled, turn.second);
  } else {
    refusal = apply_rules(requester, connection, head, [&] {
      return turn.policy->challenge->exempts(*client) || pass_in(head, requester);
    });
    arrival.gauge(Flood::requests).spend(1);
  }
  if (!refusal) return std::nullopt;
  refusal->referral.behind_proxy = true;
  arrival.who = requester.who;  // So that the client is answered and reported, not the proxy.
  return refusal;
}

}  // namespace seawall::engine
