#include "conversations.hpp"

namespace seawall::bench {
namespace {

using net::Toward;

// The frames must parse as what their shapes say, or a mix would measure something else.
void check_shapes(const Options& options, Rig& rig, const FrameTemplate& frames, FloodKind kind) {
  rig.inject(Toward::origin, kBurst, [&](std::size_t index, rte_mbuf* mbuf) {
    frames.stamp(mbuf, static_cast<std::uint32_t>(index));
  });
  rig.forward_bare();
  std::uint32_t index = 0;
  std::size_t right = 0;
  rig.drain(Toward::origin, [&](Bytes frame) {
    const unsigned shape = options.traffic.shape_of(source_number(index));
    net::Packet packet;
    packet.parse(frame);
    right += packet.source == source_at(index++, options.traffic) &&
             packet.destination == service_address(shape) && packet.link_size == link_of(shape).size &&
             packet.kind == (is_tcp(kind, shape) ? net::Kind::tcp : net::Kind::udp);
  });
  expect_count("frames of the right shape", right, kBurst);
}

Figures flood(const Options& options, Rig& rig, FloodKind kind, Reason expected) {
  const FrameTemplate frames{options.traffic, kind};
  if (!options.learns) rig.stop_learning();
  check_shapes(options, rig, frames, kind);
  Picker sources{options.sources};
  const auto fill = [&](std::size_t, rte_mbuf* mbuf) { frames.stamp(mbuf, sources.next()); };

  std::uint64_t offered = 0;
  std::uint64_t arrived = 0;
  const auto step = [&] {
    rig.inject(Toward::origin, kBurst, fill);
    rig.poll(Clock::now());
    arrived += rig.drain_forwarded();
    offered += kBurst;
    return kBurst;
  };
  const double memory_before = resident_megabytes();
  while (offered < 5ULL * options.sources) step();
  const double rate = rate_of(options.seconds, 1024, step);
  expect_count(name_of(expected), rig.stats().packets[expected].value(), offered);
  expect_count("frames at the origin", arrived, passes(expected) ? offered : 0);

  return {{"rate", rate},
          {"bare_forwarding", bare_rate(rig, options, fill)},
          {"resident_mb", resident_megabytes()},
          {"grown_mb", resident_megabytes() - memory_before}};
}

}  // namespace

Figures botnet(Options options) {
  if (options.sources == 0) options.sources = 100'000;
  Rig rig{standard_config(options)};
  return flood(options, rig, FloodKind::datagrams_and_acks, Reason::within_limits);
}

Figures million(Options options) {
  if (options.sources == 0) options.sources = 1'000'000;
  return botnet(options);
}

Figures blocked(Options options) {
  if (options.sources == 0) options.sources = 100'000;
  options.prefixes = 0;
  config::Config config = standard_config(options);
  for (std::uint32_t index = 0; index < options.sources; ++index) {
    config.lists.block[0].prefixes.push_back(
        ClientId{source_at(index, options.traffic)}.prefix(Scope::client));
  }
  Rig rig{config};
  return flood(options, rig, FloodKind::syns_and_datagrams, Reason::blocklisted);
}

// As `blocked`, but the sources have automatic bans.
Figures banned(Options options) {
  if (options.sources == 0) options.sources = 100'000;
  config::Config config = standard_config(options);
  // So roomy that no bucket overflows, whatever the hash's key.
  config.tables.offenders = std::max(config.tables.offenders, std::size_t{8} * options.sources);
  Rig rig{config};
  std::vector<engine::EscalationState> bans(options.sources);
  for (std::uint32_t index = 0; index < options.sources; ++index) {
    bans[index] = {.who = ClientId{source_at(index, options.traffic)},
                   .level = engine::EscalationLevel::blocked,
                   .banned_until = Clock::now() + std::chrono::hours{1}};
  }
  rig.dataplane().restore(bans);
  expect_count("bans in force", rig.dataplane().worker_stats(0).bans_in_force.value(), bans.size());
  return flood(options, rig, FloodKind::syns_and_datagrams, Reason::client_banned);
}

}  // namespace seawall::bench
