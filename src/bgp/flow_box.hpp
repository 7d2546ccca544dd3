#pragma once

#include <map>
#include <optional>
#include <vector>

#include "bgp/flow_components.hpp"
#include "filters/paths.hpp"

namespace seawall::bgp {

// The addresses in a prefix, but for some.
struct AddressMatch {
  Prefix within;
  std::vector<Prefix> except;

  friend bool operator==(const AddressMatch&, const AddressMatch&) = default;
};

// The packets that have one of the given values in each of FlowSpec's fields.
struct FlowBox {
  const Values& at(Component component) const {
    const auto found = values.find(component);
    return found == values.end() ? all_values(component) : found->second;
  }
  // Keeps only these of the component's values.
  void restrict(Component component, const Values& kept) { set(component, at(component) & kept); }
  void set(Component component, const Values& given) {
    values[component] = given;
    if (given == all_values(component)) values.erase(component);
  }
  bool is_empty() const {
    return std::ranges::any_of(values, [](const auto& entry) { return entry.second.none(); });
  }

  AddressMatch source;
  AddressMatch destination;
  std::map<Component, Values> values;  // One that is absent can be anything.
};

// Puts a program's paths of one IP version in FlowSpec's terms.
class FlowBoxReader {
 public:
  explicit FlowBoxReader(bool is_v4) : is_v4_(is_v4) {}

  // Nothing if no packet takes the path, or only SCTP by its ports or IPv6 by its extension headers. Throws
  // Error if it tests anything else that FlowSpec has no field for.
  std::optional<FlowBox> read(const filters::Path& path);

 private:
  struct Slot;

  std::vector<Slot> slots_for(const FlowBox& box) const;
  void apply(const filters::Condition& condition, const Slot& slot, FlowBox& box);
  Values values_of(const filters::Condition& condition, const Slot& slot) const;

  bool is_v4_;
  std::map<std::pair<filters::Condition, Component>, Values> known_;  // Each takes 65,536 steps.
};

}  // namespace seawall::bgp
