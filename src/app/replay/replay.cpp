#include <fmt/core.h>

#include <optional>
#include <set>

#include "api/json.hpp"
#include "app/commands.hpp"
#include "app/printing.hpp"
#include "app/replay/findings.hpp"
#include "capture/ethernet.hpp"
#include "capture/reader.hpp"
#include "capture/writer.hpp"
#include "config_reader/load.hpp"
#include "seawall/base/error.hpp"
#include "slowpath/simulator.hpp"

namespace seawall::app {
namespace {

namespace fs = std::filesystem;
using capture::LinkType;

bool is_same_file(const fs::path& left, const fs::path& right) {
  std::error_code absent;
  if (fs::exists(left, absent))
    return fs::is_regular_file(left, absent) && fs::equivalent(left, right, absent);
  return fs::weakly_canonical(fs::absolute(left), absent) ==
         fs::weakly_canonical(fs::absolute(right), absent);
}

void check_outputs(const fs::path& config_file, const ReplayOptions& options) {
  std::vector<fs::path> taken{config_file, options.capture};
  for (const fs::path output : {options.passed, options.replies}) {
    if (output.empty()) continue;
    if (output == "-") throw Error("--passed and --replies need a file: the report goes to standard output");
    for (const fs::path& other : taken) {
      if (is_same_file(output, other)) {
        throw Error(fmt::format("{} would overwrite {}; name another file", output.string(), other.string()));
      }
    }
    taken.push_back(output);
  }
}

// Feeds a capture to the engine, and collects the findings.
class Replay {
 public:
  // The reader has been asked for its first packet, so it knows the interfaces.
  Replay(const config::Config& config, const ReplayOptions& options, const capture::Reader& reader)
      : config_(config), simulator_(config) {
    simulator_.engine().expect_recording();
    if (!options.passed.empty()) passed_.emplace(options.passed, reader.common_link(), reader.precision());
    if (!options.replies.empty()) replies_.emplace(options.replies, LinkType::ethernet, reader.precision());
  }

  void feed(const capture::Record& record) {
    count(record);
    const Bytes frame = capture::as_ethernet(record, buffer_);
    // A recording acknowledges nothing, so the slow path's retransmissions would mean nothing.
    simulator_.skip_retransmissions_until(record.time);
    const slowpath::Simulator::Step& step = simulator_.feed(frame, record.time);
    ++findings_.reasons[step.verdict.reason];
    if (step.forwarded()) pass(record, frame);
    if (!passes(step.verdict.reason)) refuse(frame, step.verdict.reason);
    for (const EscalationState& event : step.events) findings_.refusals.add_escalation(event);
    follow_signatures();
    report_.set_replies(report_.replies() + step.replies.size());
    if (!replies_) return;
    for (const slowpath::Simulator::Sent& reply : step.replies) replies_->write(end_, reply.bytes);
  }

  const Findings& finish(bool had_certificates) {
    if (passed_) passed_->finish();
    if (replies_) replies_->finish();
    for (const config::Service& service : config_.services) add_service(service);
    add_totals();
    add_refusals();
    add_signatures();
    add_notes(had_certificates);
    return findings_;
  }

 private:
  void count(const capture::Record& record) {
    if (packets_++ == 0) findings_.start = record.time;
    if (record.time + std::chrono::seconds{1} < end_) ++backwards_;
    if (record.is_cut()) report_.set_cut(report_.cut() + 1);
    end_ = std::max(end_, record.time);
  }

  void pass(const capture::Record& record, Bytes frame) {
    report_.set_passed(report_.passed() + 1);
    if (!passed_) return;
    if (record.link == passed_->link()) return passed_->write(record.time, record.bytes, record.wire_size);
    if (passed_->link() != LinkType::ethernet) {
      throw Error(
          fmt::format("packet {} is of another link type than those before it, and --passed can hold only "
                      "one; `mergecap -w OUT IN` makes a file that names them all at its start",
                      packets_));
    }
    const std::size_t padding = record.is_cut() ? record.wire_size - record.bytes.size() : 0;
    passed_->write(record.time, frame.first(frame.size() - std::min(padding, frame.size())),
                   static_cast<std::uint32_t>(frame.size()));
    converted_ = true;
  }

  void refuse(Bytes frame, Reason reason) {
    report_.set_refused(report_.refused() + 1);
    net::Packet packet;
    packet.parse(frame);
    findings_.refusals.add_refusal(packet.source, reason, end_);
  }

  void add_service(const config::Service& service) {
    const engine::ServiceStats& stats = simulator_.stats().services[service.id];
    v1::ReplayReport::Service& found = *report_.add_services();
    found.set_name(service.name);
    found.set_enforce(simulator_.snapshot().enforces(service));
    for (const StatCounter& packets : stats.packets) found.set_packets(found.packets() + packets.value());
    found.set_requests(stats.requests.value());
    found.set_refused_requests(stats.refused_requests.value());
    report_.set_requests(report_.requests() + found.requests());
    report_.set_refused_requests(report_.refused_requests() + found.refused_requests());
  }

  // Those that are withdrawn before the capture's end are reported too.
  void follow_signatures() {
    for (learning::SignatureEvent& event : simulator_.learner().signatures().take_events())
      signatures_[event.signature.id] = std::move(event.signature);
  }

  void add_signatures() {
    learning::Signatures& in_force = simulator_.learner().signatures();
    in_force.read_counters(end_);
    for (const learning::Signature& signature : in_force.all()) signatures_[signature.id] = signature;
    for (const auto& [id, signature] : signatures_) {
      v1::ReplayReport::Signature& found = *report_.add_signatures();
      found.set_flood(std::string{name_of(signature.flood)});
      found.set_match(signature.text());
      found.set_packets(signature.matches);
      found.mutable_services()->Add(signature.services.begin(), signature.services.end());
      found.set_seconds(in_seconds(signature.made - findings_.start));
      found.set_flood_share(signature.flood_share);
      found.set_calm_share(signature.calm_share);
    }
  }

  void add_totals() {
    report_.set_enforce(config_.services.empty()
                            ? config_.enforce
                            : std::ranges::all_of(report_.services(), &v1::ReplayReport::Service::enforce));
    report_.set_packets(packets_);
    report_.set_dropped(packets_ - report_.passed());
    report_.set_seconds(in_seconds(end_ - findings_.start));
    for (const ReasonInfo& info : kReasons) {
      if (const std::uint64_t packets = findings_.reasons[info.reason]; packets != 0)
        (*report_.mutable_reasons())[std::string{info.name}] = packets;
    }
  }

  void add_refusals() {
    constexpr std::size_t max_clients = 1000;
    std::set<Prefix> blocked;
    for (const EscalationState& state : findings_.refusals.escalations()) {
      if (state.level != EscalationLevel::blocked) continue;
      if (blocked.insert(state.prefix()).second) report_.add_blocked(state.prefix().to_string());
      v1::ReplayReport::Ban& ban = *report_.add_bans();
      ban.set_prefix(state.prefix().to_string());
      if (const config::Service* service = simulator_.snapshot().services->with_id(state.service))
        ban.set_service(service->name);
      ban.set_service_only(!state.node_wide);
    }
    for (const RefusedClient& refused : findings_.refusals.heaviest(max_clients)) {
      v1::ReplayReport::Client& message = *report_.add_refused_clients();
      message.set_client(refused.client.to_string());
      message.set_packets(refused.packets);
      message.set_first_reason(std::string{name_of(refused.first_reason)});
      message.set_last_reason(std::string{name_of(refused.last_reason)});
    }
  }

  void add_notes(bool had_certificates) {
    const auto add_if = [&](bool applies, const std::string& text) {
      if (applies) report_.add_notes(text);
    };
    report_.add_notes(
        "A recording cannot answer a cookie or a challenge, and does not slow down or reconnect when it "
        "is refused. Live clients would.");
    add_if(
        had_certificates,
        "A recording cannot be inspected, so TLS was treated as if no service had a certificate. Live, each "
        "HTTPS request would be counted and held against the rules.");
    const PerReason<std::uint64_t>& reasons = findings_.reasons;
    add_if(packets_ != 0 && reasons[Reason::not_protected] + reasons[Reason::from_inside] == packets_,
           "No packet was addressed to a service: check the config's addresses against the capture.");
    add_if(
        reasons[Reason::unproven_syn] != 0 && simulator_.snapshot().topology == config::Topology::symmetric,
        "Answered with a cookie: " + counted(reasons[Reason::unproven_syn], "SYN") +
            ". A recording cannot show which of those clients would have completed the handshake and been "
            "spliced, or held to a budget. Their later packets are judged as part of the recorded "
            "connections.");
    add_if(report_.cut() != 0,
           "Cut by the snap length, and padded with zeros: " + counted(report_.cut(), "frame") +
               ". Requests may have been missed; capture with `tcpdump -s 0`.");
    add_if(backwards_ != 0, "Out of time order, and counted at the latest time before them: " +
                                counted(backwards_, "packet") + ". `reordercap` sorts a capture.");
    add_if(converted_, "The capture mixes link types, so --passed holds every frame as Ethernet.");
    add_if(findings_.refusals.incomplete(),
           "Too many clients were refused to remember them all, so the figures by client are lower bounds.");
  }

  const config::Config& config_;
  slowpath::Simulator simulator_;
  std::optional<capture::Writer> passed_;
  std::optional<capture::Writer> replies_;
  std::vector<std::uint8_t> buffer_;
  Findings findings_;
  v1::ReplayReport& report_ = findings_.report;
  std::map<std::uint32_t, learning::Signature> signatures_;
  Instant end_;
  std::uint64_t packets_ = 0;
  std::uint64_t backwards_ = 0;  // Packets stamped over a second before an earlier one.
  bool converted_ = false;
};

}  // namespace

void replay(const fs::path& config_file, const ReplayOptions& options) {
  check_outputs(config_file, options);
  config::Config config = config::load_config(config_file, config::ConfigUse::replay);
  print_warnings(config.warnings);
  const bool had_certificates = config.needs_inspector();
  for (config::Service& service : config.services) service.key_pairs.clear();

  capture::Reader reader{options.capture};
  std::optional<capture::Record> record = reader.next();
  Replay run{config, options, reader};
  for (; record; record = reader.next()) run.feed(*record);
  const Findings& findings = run.finish(had_certificates);
  if (!options.json) return print_report(findings);
  fmt::print("{}\n", api::to_indented_json(findings.report));
}

}  // namespace seawall::app
