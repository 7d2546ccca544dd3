#include "admin/learning/learning_records.hpp"

#include "api/text.hpp"

namespace seawall::admin {
namespace {

using learning::Features;
using learning::RequestPattern;
using learning::Signature;

std::optional<Flood> flood_named(std::string_view name) {
  const auto* found = std::ranges::find(kFloods, name, [](Flood flood) { return name_of(flood); });
  return found != kFloods.end() ? std::optional{*found} : std::nullopt;
}

void store_budget(const learning::AutoBudget& budget, v1::StoredBudget& stored) {
  for (const learning::Baseline::Hour& hour : budget.baseline().memory().hours) {
    if (hour.peak == 0) continue;
    stored.add_hours(hour.number);
    stored.add_peaks(hour.peak);
  }
  stored.set_calm_seconds(budget.baseline().memory().calm_seconds);
  for (const engine::Symptom symptom : engine::kSymptoms) {
    const learning::Strain::Usual& usual = budget.strain().memory()[symptom];
    (*stored.mutable_cases())[std::string{name_of(symptom)}] = usual.cases;
    (*stored.mutable_bad())[std::string{name_of(symptom)}] = std::max(usual.bad, 0.0);
  }
}

bool restore_budget(const v1::StoredBudget& stored, learning::BudgetLearner::Budgets& budgets, Instant now) {
  const auto is_amount = [](double value) { return value >= 0 && value < 1e15; };
  const std::optional<Flood> flood = flood_named(stored.flood());
  if (!flood || stored.hours_size() != stored.peaks_size() ||
      !std::ranges::all_of(stored.peaks(), is_amount) || !is_amount(stored.calm_seconds()))
    return false;
  learning::Baseline::Memory baseline{.calm_seconds = stored.calm_seconds()};
  for (int index = 0; index < stored.hours_size(); ++index)
    baseline.hours[stored.hours(index) % baseline.hours.size()] = {stored.hours(index), stored.peaks(index)};
  learning::Strain::Memory strain{};
  for (const engine::Symptom symptom : engine::kSymptoms) {
    const std::string name{name_of(symptom)};
    if (!stored.cases().contains(name) || !stored.bad().contains(name)) continue;
    strain[symptom] = {stored.cases().at(name), stored.bad().at(name)};
    if (!is_amount(strain[symptom].cases) || !is_amount(strain[symptom].bad)) return false;
  }
  budgets[*flood].restore(baseline, strain, now);
  return true;
}

bool restore_rows(const v1::StoredCalmRows& stored, ServiceId service, learning::CalmSamples& calm) {
  const std::span words{stored.words().data(), static_cast<std::size_t>(stored.words_size())};
  const std::size_t width = 1 + std::size_t{stored.fields()};
  if (stored.kind() >= learning::kSampleKinds.size() || stored.fields() > learning::kMostFields ||
      words.size() % width != 0)
    return false;
  std::vector<Features> rows(words.size() / width);
  for (std::size_t index = 0; index < rows.size(); ++index) {
    rows[index].present = words[index * width];
    std::ranges::copy(words.subspan(index * width + 1, stored.fields()), rows[index].values.begin());
  }
  calm.restore(service, learning::kSampleKinds[stored.kind()], std::move(rows));
  return true;
}

bool restore_regulars(const v1::StoredClients& stored, ServiceId service, learning::ClientHistory& clients) {
  const int size = stored.clients_size();
  if (stored.first_seen_size() != size || stored.last_seen_size() != size ||
      stored.in_busiest_minute_size() != size)
    return false;
  for (int index = 0; index < size; ++index) {
    clients.restore({ClientId::from_bits(stored.clients(index)), service},
                    {stored.first_seen(index), stored.last_seen(index), 0, stored.in_busiest_minute(index)});
  }
  return true;
}

void store_signature(const Signature& signature, v1::StoredSignature& stored) {
  stored.set_id(signature.id);
  stored.set_flood(std::string{name_of(signature.flood)});
  stored.mutable_services()->Add(signature.services.begin(), signature.services.end());
  for (const learning::Term& term : signature.terms) {
    v1::StoredSignature::Term& added = *stored.add_terms();
    added.set_field(static_cast<std::uint32_t>(term.field));
    added.set_low(term.low);
    added.set_high(term.high);
  }
  stored.set_flood_share(signature.flood_share);
  stored.set_calm_share(signature.calm_share);
  *stored.mutable_made() = api::to_timestamp(signature.made);
  const auto* request = std::get_if<RequestPattern>(&signature.pattern);
  if (request == nullptr) return stored.set_expression(signature.text());
  stored.set_ja4(request->ja4);
  stored.set_method(request->method);
  stored.set_path(request->path);
  stored.set_path_prefix(request->path_prefix);
  stored.set_user_agent(request->user_agent);
  stored.set_header_order(request->header_order);
}

bool restore_signature(const v1::StoredSignature& stored, learning::Signatures& signatures) {
  const std::optional<Flood> flood = flood_named(stored.flood());
  if (!flood || stored.terms().empty() || stored.services().empty()) return false;
  Signature signature{.id = stored.id(),
                      .flood = *flood,
                      .pattern = stored.expression(),
                      .services = {stored.services().begin(), stored.services().end()},
                      .flood_share = stored.flood_share(),
                      .calm_share = stored.calm_share(),
                      .made = api::to_instant(stored.made())};
  for (const v1::StoredSignature::Term& term : stored.terms()) {
    if (term.field() >= learning::kMostFields) return false;
    signature.terms.push_back({term.field(), term.low(), term.high()});
  }
  if (signature.is_for_requests()) {
    signature.pattern = RequestPattern{stored.ja4(),         stored.method(),     stored.path(),
                                       stored.path_prefix(), stored.user_agent(), stored.header_order()};
  }
  signatures.restore(std::move(signature));
  return true;
}

}  // namespace

v1::StoredLearning record_of(learning::Learner& learner, const config::Service* service) {
  v1::StoredLearning record;
  for (const Flood flood : kFloods) {
    v1::StoredBudget& stored = *record.add_budgets();
    stored.set_flood(std::string{name_of(flood)});
    store_budget(learner.budgets().of(service != nullptr ? service->id : kNoService)[flood], stored);
  }
  if (service == nullptr) {
    for (const Signature& signature : learner.signatures().all()) {
      if (signature.is_kept) store_signature(signature, *record.add_kept());
    }
    return record;
  }
  record.set_service(service->name);
  for (const learning::SampleKind kind : learning::kSampleKinds) {
    v1::StoredCalmRows& stored = *record.add_calm();
    stored.set_kind(static_cast<std::uint32_t>(kind));
    stored.set_fields(learning::kMostFields);
    for (const Features& row : learner.calm().of(service->id, kind)) {
      stored.add_words(row.present);
      stored.mutable_words()->Add(row.values.begin(), row.values.end());
    }
  }
  return record;
}

void add_regulars(learning::Learner& learner, std::map<ServiceId, v1::StoredLearning>& records) {
  for (const auto& [key, client] : learner.clients().records()) {
    const auto record = records.find(key.service);
    if (record == records.end() || !client.is_regular()) continue;
    v1::StoredClients& stored = *record->second.mutable_regulars();
    stored.add_clients(key.client.bits());
    stored.add_first_seen(client.first_seen);
    stored.add_last_seen(client.last_seen);
    stored.add_in_busiest_minute(client.in_busiest_minute);
  }
}

bool restore(const v1::StoredLearning& record, const config::ServiceMap& services, learning::Learner& learner,
             Instant now) {
  const config::Service* service = services.named(record.service());
  if (service == nullptr && !record.service().empty()) return true;
  const ServiceId id = service != nullptr ? service->id : kNoService;
  if (!std::ranges::all_of(record.budgets(),
                           [&](auto& one) { return restore_budget(one, learner.budgets().of(id), now); }))
    return false;
  if (service == nullptr)
    return std::ranges::all_of(record.kept(),
                               [&](auto& one) { return restore_signature(one, learner.signatures()); });
  return std::ranges::all_of(record.calm(),
                             [&](auto& one) { return restore_rows(one, id, learner.calm()); }) &&
         restore_regulars(record.regulars(), id, learner.clients());
}

}  // namespace seawall::admin
