#include "filters/byte_pattern.hpp"

namespace seawall::filters {
namespace {

constexpr std::size_t kMostPatterns = 4;

// What the condition leaves of one byte of its field, whatever the others are.
ByteSet values_of_byte(Condition condition, std::uint32_t index) {
  if (condition.negated && condition.low > 0 && condition.high >= condition.mask)
    condition = {condition.field, condition.mask, 0, condition.low - 1};
  const std::uint32_t shift = 8 * (condition.field.size - 1 - index);
  const std::uint32_t own = condition.mask & 0xffU << shift;
  const bool decides_alone = own == condition.mask;
  // The bytes that follow the first in which the two bounds differ can be anything.
  const bool is_bounded =
      !condition.negated && std::uint64_t{condition.low ^ condition.high} >> shift <= 0xff;
  ByteSet values;
  for (std::uint32_t value = 0; value <= 0xff; ++value) {
    const std::uint32_t masked = value & own >> shift;
    const bool in_bounds =
        masked >= (condition.low >> shift & 0xff) && masked <= (condition.high >> shift & 0xff);
    values[value] = decides_alone ? condition.holds(value << shift) : !is_bounded || in_bounds;
  }
  return values;
}

BytePattern pattern_of(const Condition& condition) {
  const Field& field = condition.field;
  BytePattern pattern;
  for (std::uint32_t index = 0; index < field.size; ++index)
    pattern[{field.base, field.offset + index}] = values_of_byte(condition, index);
  if (field.size == 2 || field.base == Field::Base::length) {
    for (const std::uint32_t bound : {condition.low, condition.high}) {
      ByteSet& values =
          pattern[{field.base, field.offset + field.size - 1, static_cast<std::uint8_t>(bound >> 8)}];
      for (std::uint32_t value = 0; value <= 0xff; ++value)
        values[value] = condition.holds((bound & 0xff00) | value);
    }
  }
  std::erase_if(pattern, [](const auto& entry) { return entry.second.all(); });
  return pattern;
}

void restrict(BytePattern& pattern, const ByteKey& byte, const ByteSet& values) {
  pattern.try_emplace(byte, values).first->second &= values;
}

// Without the keys whose `after` is certain or impossible, so that like patterns look alike.
BytePattern simplified(const BytePattern& pattern) {
  BytePattern result;
  for (const auto& [byte, values] : pattern) {
    const auto before = byte.after ? pattern.find({byte.base, byte.offset - 1}) : pattern.end();
    if (before != pattern.end() && !before->second[*byte.after]) continue;
    const bool is_certain = before != pattern.end() && before->second.count() == 1;
    restrict(result, is_certain ? ByteKey{byte.base, byte.offset} : byte, values);
  }
  return result;
}

// Nothing if no packet takes the path.
std::optional<BytePattern> pattern_of(const Path& path, std::map<Condition, BytePattern>& known) {
  BytePattern pattern;
  for (const Condition& condition : path.conditions) {
    const auto [entry, is_new] = known.try_emplace(condition);
    if (is_new) entry->second = pattern_of(condition);
    for (const auto& [byte, values] : entry->second) restrict(pattern, byte, values);
  }
  pattern = simplified(pattern);
  const auto is_impossible = [](const auto& entry) { return !entry.first.after && entry.second.none(); };
  return std::ranges::any_of(pattern, is_impossible) ? std::nullopt : std::optional{pattern};
}

// Two bytes differ from a value if either does, which takes two patterns. That matters most for the test of
// whether a packet is a fragment, which every negated test of a port has. So one such condition splits its
// path.
std::vector<Path> alternatives_of(const Path& path) {
  const auto unequal = std::ranges::find_if(path.conditions, [](const Condition& each) {
    const bool is_in_header =
        each.field.base == Field::Base::network && each.field.offset < sizeof(net::Ipv4Header);
    return is_in_header && each.field.size == 2 && each.negated && each.low == each.high &&
           (each.low & ~each.mask) == 0;
  });
  if (unequal == path.conditions.end()) return {path};
  std::vector<Path> both{path, path};
  for (const std::uint32_t index : {0U, 1U}) {
    const std::uint32_t byte = index == 0 ? 0xff00 : 0xff;
    both[index].conditions.push_back(
        {unequal->field, unequal->mask & byte, unequal->low & byte, unequal->low & byte, true});
  }
  return both;
}

BytePattern united(const BytePattern& one, const BytePattern& other) {
  BytePattern both;
  for (const auto& [byte, values] : one) {
    const auto same = other.find(byte);
    if (same != other.end() && !(values | same->second).all()) both.emplace(byte, values | same->second);
  }
  return both;
}

// Uniting two patterns that differ in only one byte lets few more packets in, if any.
std::size_t differences(const BytePattern& one, const BytePattern& other) {
  std::size_t count = other.size();
  for (const auto& [byte, values] : one) {
    const auto same = other.find(byte);
    if (same == other.end()) ++count;
    if (same != other.end() && same->second == values) --count;
  }
  return count;
}

void add_pattern(BytePattern added, std::vector<BytePattern>& patterns, std::size_t most) {
  while (!patterns.empty()) {
    const auto nearest = std::ranges::min_element(
        patterns, {}, [&](const BytePattern& each) { return differences(each, added); });
    if (differences(*nearest, added) > 1 && patterns.size() < most) break;
    added = united(added, *nearest);
    patterns.erase(nearest);
  }
  patterns.push_back(std::move(added));
}

}  // namespace

std::vector<BytePattern> patterns_of(const Bytecode& code, bool is_v4) {
  const std::optional<std::vector<Path>> paths = matching_paths(code, is_v4);
  if (!paths) return {BytePattern{}};
  std::map<Condition, BytePattern> known;
  std::vector<BytePattern> exact;
  for (const Path& path : *paths) {
    for (const Path& alternative : alternatives_of(path)) {
      if (std::optional<BytePattern> pattern = pattern_of(alternative, known))
        add_pattern(std::move(*pattern), exact, SIZE_MAX);
    }
  }
  std::vector<BytePattern> patterns;
  for (BytePattern& pattern : exact) add_pattern(std::move(pattern), patterns, kMostPatterns);
  return patterns;
}

bool may_overlap(const BytePattern& one, const BytePattern& other) {
  return std::ranges::all_of(one, [&](const auto& entry) {
    const auto same = other.find(entry.first);
    return entry.first.after || same == other.end() || (same->second & entry.second).any();
  });
}

}  // namespace seawall::filters
