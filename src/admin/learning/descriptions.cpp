#include "admin/learning/descriptions.hpp"

#include <fmt/core.h>

#include "api/text.hpp"

namespace seawall::admin {
namespace {

using engine::Symptom;

constexpr engine::PerSymptom<std::string_view> kSymptomTexts{{"leaving handshakes unanswered",
                                                              "answering slowly", "answering with errors",
                                                              "leaving the packets unanswered"}};

}  // namespace

v1::Signature describe(const learning::Signature& signature) {
  v1::Signature message;
  message.set_id(signature.id);
  message.set_flood(std::string{name_of(signature.flood)});
  message.set_match(signature.text());
  message.mutable_services()->Add(signature.services.begin(), signature.services.end());
  message.set_flood_share(signature.flood_share);
  message.set_calm_share(signature.calm_share);
  message.set_matches(signature.matches);
  *message.mutable_since() = api::to_timestamp(signature.made);
  if (!signature.is_kept) *message.mutable_expires() = api::to_timestamp(signature.expires());
  return message;
}

// An event of one service is shown to its tokens, so one of several services is the node's.
state::EventRecord signature_event(const std::string& kind, const learning::Signature& signature,
                                   const std::string& actor, const std::string& comment, Instant now) {
  learning::Signature unscoped = signature;
  unscoped.services.clear();
  std::string match = unscoped.text();
  std::ranges::replace(match, '\n', ' ');
  state::EventRecord entry = state::make_event(
      kind, actor, fmt::format("{}: {}{}{}", signature.id, match, comment.empty() ? "" : ": ", comment), now);
  if (signature.services.size() == 1) entry.event->set_service(signature.services.front());
  entry.event->set_flood(std::string{name_of(signature.flood)});
  return entry;
}

void add_learning(v1::Service& message, const config::Service& service, learning::Learner& learner) {
  const learning::BudgetLearner::Budgets& budgets = learner.budgets().of(service.id);
  for (const Flood flood : kFloods) {
    const learning::AutoBudget& budget = budgets[flood];
    v1::Budget& added = *message.add_budgets();
    added.set_flood(std::string{name_of(flood)});
    added.set_automatic(!service.budgets.typed[flood]);
    added.set_ceiling(to_string(service.budgets.against(flood)));
    added.set_rate(budget.rate());
    added.set_baseline(budget.baseline().peak());
    added.set_calm_seconds(static_cast<std::uint64_t>(budget.baseline().memory().calm_seconds));
    if (added.automatic()) added.set_threshold(budget.threshold());
    added.set_defending(learner.budgets().is_defending(service.id, flood));
    if (!added.defending()) continue;
    added.set_cause(defence_cause(service, flood, budget));
    if (budget.allowance() > 0) added.set_allowance(budget.allowance());
  }
  for (const Symptom symptom : engine::kSymptoms) {
    const learning::AutoBudget& budget = budgets[learning::flood_shown_by(symptom)];
    v1::Strain& added = *message.add_strain();
    added.set_symptom(std::string{name_of(symptom)});
    if (const auto share = learning::Strain::share_of(symptom, budget.recent())) added.set_share(*share);
    if (budget.strain().knows(symptom)) added.set_usual_share(budget.strain().usual_share_of(symptom));
    added.set_strained(budget.strain().shows(symptom, budget.recent()));
  }
  message.set_regulars(learner.clients().regulars_of(service.id));
}

std::string defence_cause(const config::Service& service, Flood flood, const learning::AutoBudget& budget) {
  const std::string ceiling = to_string(service.budgets.against(flood));
  if (service.budgets.typed[flood]) return "over its budget of " + ceiling;
  if (budget.is_carpeted()) return "a flood is spread over many of the node's services";
  const std::string above = fmt::format("well above its baseline of {:.0f}/s", budget.baseline().peak());
  if (const std::optional<Symptom> symptom = budget.symptom())
    return fmt::format("{}, with the origin {}", above, kSymptomTexts[*symptom]);
  return budget.has_passed_ceiling() ? "over the ceiling of " + ceiling
                                     : above + ", during or just after an attack";
}

}  // namespace seawall::admin
