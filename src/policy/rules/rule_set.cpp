#include "seawall/policy/rule_set.hpp"

#include <map>

#include "patterns.hpp"
#include "prefix_tree.hpp"
#include "seawall/policy/config.hpp"
#include "seawall/policy/path.hpp"

namespace seawall::policy {
namespace {

static_assert(RuleSet::kNotAWorker == kMaxWorkers);

// Without the port, and without the dot that may end a full name.
std::string_view bare_host(std::string_view host) {
  host = host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return host;
}

bool has_method(const std::vector<std::string>& methods, std::string_view method) {
  return methods.empty() || std::ranges::find(methods, method) != methods.end();
}

// Everything that applies to the paths with one prefix.
struct Group {
  std::vector<std::pair<std::uint64_t, const Rule*>> by_host;  // Sorted by the name's hash.
  std::vector<const Rule*> others;
  std::vector<const Exemption*> exemptions;
  std::vector<PathChallenge> challenges;
  bool has_patterns = false;

  void add(const Rule& rule) {
    if (!rule.path_regex.empty()) {
      has_patterns = true;
    } else if (rule.host.empty() || rule.host.starts_with('*')) {
      others.push_back(&rule);
    } else {
      const std::pair entry{name_hash<wire::to_lower>(rule.host), &rule};
      by_host.insert(std::ranges::upper_bound(by_host, entry), entry);
    }
  }
};

// Holds one request against the rules whose paths it matches. Its host is looked for only if one asks.
class Trial {
 public:
  Trial(const wire::RequestHead& request, RuleMatch& out) : request_(request), out_(out) {}

  void consider(const Rule& rule) {
    if (!has_method(rule.methods, request_.method()) || !is_for(rule.host)) return;
    if (rule.challenges_all()) {
      out_.challenged = true;
    } else if (!out_.limited.full()) {
      out_.limited.push_back(&rule);
    }
  }

  void consider_rules_of(const Group& group) {
    for (const Rule* rule : group.others) consider(*rule);
    if (group.by_host.empty()) return;
    const auto hash_of = [](const auto& entry) { return entry.first; };
    const std::uint64_t wanted = name_hash<wire::to_lower>(host());
    for (const auto& [hash, rule] : std::ranges::equal_range(group.by_host, wanted, {}, hash_of)) {
      consider(*rule);
    }
  }

 private:
  std::string_view host() {
    if (!host_) host_ = bare_host(request_.host());
    return *host_;
  }

  bool is_for(std::string_view wanted) {
    if (wanted.empty()) return true;
    if (!wanted.starts_with('*')) return wire::equals_lower(host(), wanted);
    wanted.remove_prefix(1);
    return host().size() > wanted.size() &&
           wire::equals_lower(host().substr(host().size() - wanted.size()), wanted);
  }

  const wire::RequestHead& request_;
  RuleMatch& out_;
  std::optional<std::string_view> host_;
};

std::vector<Rule> rules_in_effect(std::span<const Rule> rules) {
  std::vector<Rule> kept;
  for (const Rule& rule : rules) {
    if (rule.has_effect()) kept.emplace_back(rule).id = name_hash(rule.name);
  }
  return kept;
}

}  // namespace

struct RuleSet::Configured {
  Configured(std::span<const Rule> all, std::span<const Exemption> exempt)
      : rules(rules_in_effect(all)),
        exemptions(exempt.begin(), exempt.end()),
        patterns(rules, kNotAWorker + 1) {}

  std::vector<Rule> rules;
  std::vector<Exemption> exemptions;
  Patterns patterns;
};

// A pattern stands here under its literal beginning, so most requests never need a scan.
struct RuleSet::Index {
  Index(const Configured& configured, std::span<const PathChallenge> challenges) {
    std::map<std::string, Group> by_prefix;
    for (const Rule& rule : configured.rules) {
      by_prefix[rule.path_regex.empty() ? rule.path_prefix : literal_prefix_of(rule.path_regex)].add(rule);
    }
    for (const Exemption& exemption : configured.exemptions) {
      by_prefix[exemption.path_prefix].exemptions.push_back(&exemption);
    }
    for (const PathChallenge& order : challenges) by_prefix[order.path_prefix].challenges.push_back(order);

    std::vector<std::string> prefixes;
    for (auto& [prefix, group] : by_prefix) {
      prefixes.push_back(prefix);
      groups.push_back(std::move(group));
    }
    tree = PrefixTree{prefixes};
  }

  std::vector<Group> groups;
  PrefixTree tree{{}};
};

RuleSet::RuleSet(std::span<const Rule> rules, std::span<const Exemption> exemptions)
    : configured_(std::make_shared<Configured>(rules, exemptions)) {
  *this = with_challenges({});
}

RuleSet RuleSet::with_challenges(std::span<const PathChallenge> challenges) const {
  RuleSet changed = *this;
  changed.index_ = std::make_shared<Index>(*configured_, challenges);
  changed.empty_ = configured_->rules.empty() && challenges.empty();
  return changed;
}

void RuleSet::match(const wire::RequestHead& request, ServiceId service, Instant now, unsigned worker,
                    RuleMatch& out) const {
  out.limited.clear();
  out.challenged = out.exempt = false;
  const NormalPath path{request.target()};
  Trial trial{request, out};
  bool needs_scan = false;

  index_->tree.for_each_prefix_of(path.text(), [&](std::uint32_t index) {
    const Group& group = index_->groups[index];
    needs_scan = needs_scan || group.has_patterns;
    trial.consider_rules_of(group);
    for (const PathChallenge& order : group.challenges) {
      if (now < order.expires && (order.service == kNoService || order.service == service))
        out.challenged = true;
    }
    for (const Exemption* exemption : group.exemptions) {
      // The origin might take an ambiguous path for one that is not exempt.
      if (has_method(exemption->methods, request.method()) &&
          (exemption->path_prefix.empty() || !path.ambiguous())) {
        out.exempt = true;
      }
    }
  });
  if (needs_scan) {
    configured_->patterns.scan(path.text(), worker,
                               [&](unsigned rule) { trial.consider(configured_->rules[rule]); });
  }
}

}  // namespace seawall::policy
