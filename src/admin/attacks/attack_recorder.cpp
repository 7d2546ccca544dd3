#include "admin/attacks/attack_recorder.hpp"

#include <unistd.h>

#include <climits>

#include "admin/defence_events.hpp"
#include "admin/learning/descriptions.hpp"
#include "admin/networks.hpp"
#include "api/attack_text.hpp"

namespace seawall::admin {
namespace {

constexpr Duration kAttackStep = std::chrono::seconds{1};
// A carpet attack opens a record for every service, so only the first few get a large sample.
constexpr std::size_t kLargeSamples = 32;
constexpr std::size_t kPacketsInLargeSample = 1000;
constexpr std::size_t kPacketsInSmallSample = 32;
constexpr std::size_t kWritesInReview = 8;
constexpr std::size_t kWritesAtStop = 256;

std::string this_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// The median of the last minutes, as by a blocklist that drops some at all times.
double usually_stopped(const Monitor& monitor, ServiceId service) {
  std::vector<Monitor::Point> points = monitor.history(service, Monitor::kHistorySeconds);
  if (points.size() < 30) return 0;
  const auto middle = points.begin() + std::ssize(points) / 2;
  std::ranges::nth_element(points, middle, {}, &Monitor::Point::dropped);
  return middle->dropped;
}

bool is_about(const v1::Event& of_node, const std::string& service) {
  const auto& filtered = of_node.filter().services();
  return filtered.empty() || std::ranges::count(filtered, service) > 0;
}

}  // namespace

AttackRecorder::AttackRecorder(Node& node, Webhook& webhook)
    : node_(node), webhook_(webhook), workers_(node.dataplane.worker_views()), host_name_(this_host_name()) {
  for (const auto& event : node.events.latest(1)) last_event_ = event->sequence();
  node.learning.with([&](learning::Learner& learner) {
    learner.set_request_observer([this](const engine::RequestSample& sample, Instant now) {
      node_.ranking.add(sample, now);
      add(sample);
    });
  });
}

void AttackRecorder::add(const engine::DefenceEvent& defence, Instant now) {
  if (!defence.on) return;
  const std::lock_guard lock{mutex_};
  if (!open_.contains(defence.service)) {
    open_.emplace(defence.service,
                  Watched{{node_.attacks.next_id(), node_.store.state()->names.name_of(defence.service),
                           traffic_of(node_.dataplane, defence.service),
                           open_.size() < kLargeSamples ? kPacketsInLargeSample : kPacketsInSmallSample, now,
                           usually_stopped(node_.monitor, defence.service)}});
  }
  open_.at(defence.service).attack.add(defence.flood);
}

void AttackRecorder::add(const engine::RequestSample& sample) {
  const std::lock_guard lock{mutex_};
  if (const auto found = open_.find(sample.service); found != open_.end()) found->second.attack.add(sample);
}

void AttackRecorder::take_samples_and_events(Instant now) {
  const state::EventLog::Events events = node_.events.wait_for_more(last_event_, Duration::zero());
  const std::shared_ptr<const state::State> state = node_.store.state();
  const std::lock_guard lock{mutex_};
  for (const engine::WorkerView& worker : workers_) {
    worker.observations->stopped.drain([&](const engine::PacketSample& sample) {
      if (const auto found = open_.find(sample.service); found != open_.end())
        found->second.attack.add(sample, now);
    });
  }
  for (const auto& event : events) {
    last_event_ = event->sequence();
    if (event->service().empty() && !event->has_standing()) {
      for (auto& [service, watched] : open_) {
        if (is_about(*event, watched.attack.service())) watched.attack.add(*event);
      }
    } else if (const auto found = open_.find(state->names.find(event->service()).value_or(kNoService));
               found != open_.end()) {
      found->second.attack.add(*event);
    }
  }
}

// A record is shown to its service's tokens, so a signature's text names no service.
std::vector<v1::Signature> AttackRecorder::signatures_in_force() {
  std::vector<v1::Signature> messages;
  for (learning::Signature& signature : node_.learning.with([](learning::Learner& learner) {
         const auto& all = learner.signatures().all();
         return std::vector<learning::Signature>{all.begin(), all.end()};
       })) {
    const std::vector<std::string> services = std::exchange(signature.services, {});
    messages.emplace_back(describe(signature)).mutable_services()->Add(services.begin(), services.end());
  }
  return messages;
}

v1::Attack AttackRecorder::update(ServiceId service, OpenAttack& attack,
                                  std::span<const v1::Signature> signatures, Instant now) const {
  const std::shared_ptr<const state::State> state = node_.store.state();
  const bool is_defending =
      state->snapshot.services->with_id(service) != nullptr &&
      std::ranges::any_of(kFloods, [&](Flood flood) { return node_.dataplane.is_defending(service, flood); });
  attack.count(traffic_of(node_.dataplane, service), is_defending, state->snapshot.enforces(service), now);
  for (const v1::Signature& signature : signatures) {
    if (std::ranges::count(signature.services(), attack.service()) == 0) continue;
    v1::Signature own = signature;
    own.clear_services();
    own.add_services(attack.service());
    attack.add(own);
  }
  v1::Attack record = attack.record();
  for (auto* sources : {record.mutable_sources(), record.mutable_subnets()}) {
    for (v1::AttackSource& source : *sources)
      set_network(source, Prefix::parse(source.prefix()).first(), *state->config);
  }
  record.set_summary(api::summarize(record));
  return record;
}

void AttackRecorder::notify(const v1::Attack& record, Watched& watched, Instant now) {
  const auto post = [&](AttackStage stage) {
    watched.next_reminder = now + kReminderPeriod;
    const config::WebhookFormat format = node_.store.state()->config->admin.webhook_format;
    if (std::optional<std::string> json = notification_of(record, stage, format, host_name_))
      webhook_.queue(std::move(*json));
  };
  if (!watched.next_reminder) post(AttackStage::start);
  if (!record.ongoing()) {
    post(AttackStage::end);
  } else if (watched.next_reminder <= now) {
    post(AttackStage::going_on);
  }
}

// An attack is first listed and announced after one step, when its samples tell what it is.
void AttackRecorder::review(Instant now) {
  take_samples_and_events(now);
  std::vector<ServiceId> due;
  {
    const std::lock_guard lock{mutex_};
    for (const auto& [service, watched] : open_) {
      if (now - watched.attack.counted() >= kAttackStep) due.push_back(service);
    }
  }
  const std::vector<v1::Signature> signatures =
      due.empty() ? std::vector<v1::Signature>{} : signatures_in_force();
  for (const ServiceId service : due) {
    const std::lock_guard lock{mutex_};
    Watched& watched = open_.at(service);
    const v1::Attack record = update(service, watched.attack, signatures, now);
    node_.attacks.put(record, watched.attack.pcap());
    notify(record, watched, now);
    if (!record.ongoing()) open_.erase(service);
  }
  node_.attacks.flush(kWritesInReview, now);
}

void AttackRecorder::stop(Instant now) {
  take_samples_and_events(now);
  const std::lock_guard lock{mutex_};
  for (auto& [service, watched] : open_) {
    v1::Attack record = update(service, watched.attack, {}, now);
    record.set_interrupted(record.ongoing());
    record.set_ongoing(false);
    record.set_summary(api::summarize(record));
    node_.attacks.put(record, watched.attack.pcap());
  }
  open_.clear();
  node_.attacks.flush(kWritesAtStop, now);
}

}  // namespace seawall::admin
