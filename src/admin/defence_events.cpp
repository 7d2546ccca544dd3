#include "admin/defence_events.hpp"

#include <curl/curl.h>
#include <fmt/core.h>

#include "admin/learning/descriptions.hpp"
#include "api/json.hpp"
#include "base/handle.hpp"

namespace seawall::admin {
namespace {

constexpr std::size_t kMaxQueuedPosts = 1000;
constexpr unsigned kMaxPostAttempts = 6;
constexpr long kPostTimeoutMs = 3000;

// Returns the cause of a failure.
std::optional<std::string> post_json(const std::string& url, const std::string& json) {
  const Handle<CURL, curl_easy_cleanup> curl{curl_easy_init()};
  const Handle<curl_slist, curl_slist_free_all> headers{
      curl_slist_append(nullptr, "Content-Type: application/json")};
  curl_write_callback discard = [](char*, std::size_t size, std::size_t count, void*) {
    return size * count;
  };
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl.get(), CURLOPT_USERAGENT, "seawall/" SEAWALL_VERSION);
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, json.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, discard);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT_MS, kPostTimeoutMs);
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  if (const CURLcode result = curl_easy_perform(curl.get()); result != CURLE_OK)
    return curl_easy_strerror(result);

  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  return status / 100 == 2 ? std::nullopt : std::optional{fmt::format("status {}", status)};
}

std::string cause_of(const engine::DefenceEvent& defence, const state::State& state, NodeLearning& learning) {
  const config::Service* service = state.snapshot.services->with_id(defence.service);
  if (defence.alarm == engine::Alarm::none || service == nullptr)
    return "against a budget of " + to_string(defence.budget);
  return learning.with([&](learning::Learner& learner) {
    return defence_cause(*service, defence.flood, learner.budgets().of(service->id)[defence.flood]);
  });
}

state::EventRecord to_event(const engine::DefenceEvent& defence, const std::string& cause,
                            const state::State& state) {
  const std::string flood{name_of(defence.flood)};
  const auto lasted = std::chrono::round<std::chrono::seconds>(defence.time - defence.began);
  const std::string comment = defence.on ? fmt::format("{} at {}/s, {}", flood, defence.peak, cause)
                                         : fmt::format("{} peaked at {}/s; defended for {}", flood,
                                                       defence.peak, format_duration(lasted));
  state::EventRecord entry =
      state::make_event(defence.on ? "defence_on" : "defence_off", "seawall", comment, defence.time);
  v1::Event& event = *entry.event;
  event.set_service(state.names.name_of(defence.service));
  event.set_observed(!state.snapshot.enforces(defence.service));
  event.set_flood(flood);
  event.set_peak(defence.peak);
  return entry;
}

}  // namespace

Webhook::Webhook(std::string url) : url_(std::move(url)) {
  if (!url_.empty() && curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
    throw Error("cannot start libcurl for admin.webhook");
}

void Webhook::queue(std::string json) {
  if (url_.empty()) return;
  const std::lock_guard lock{mutex_};
  if (waiting_.size() == kMaxQueuedPosts) waiting_.pop_front();
  waiting_.push_back(std::move(json));
}

void Webhook::deliver(Instant now) {
  if (posting_.empty()) {
    const std::lock_guard lock{mutex_};
    if (waiting_.empty()) return;
    posting_ = std::move(waiting_.front());
    waiting_.pop_front();
  }
  if (now < next_try_) return;

  const std::optional<std::string> failure = post_json(url_, posting_);
  if (failure && ++failures_ < kMaxPostAttempts) {
    next_try_ = now + std::chrono::seconds{1 << (failures_ - 1)};
    return;
  }
  failures_ = 0;
  posting_.clear();
  // Not the URL, which often holds a secret.
  if (failure) throw Error(fmt::format("an event did not reach admin.webhook: {}", *failure));
}

void announce_defences(Node& node, Webhook& webhook, AttackRecorder& attacks, Instant now) {
  for (const engine::DefenceEvent& defence : node.dataplane.take_defence_events()) {
    const std::shared_ptr<const state::State> state = node.store.state();
    const state::EventRecord entry = to_event(defence, cause_of(defence, *state, node.learning), *state);
    attacks.add(defence, now);
    node.store.announce(entry, now);
    if (state->config->admin.webhook_format == config::WebhookFormat::json)
      webhook.queue(api::to_json(*entry.event));
  }
  const auto take = [](learning::Learner& learner) { return learner.signatures().take_events(); };
  for (const auto& [signature, is_made] : node.learning.with(take))
    node.store.announce(
        signature_event(is_made ? "signature_on" : "signature_off", signature, "seawall", "", now), now);
}

}  // namespace seawall::admin
