#include "filters/program.hpp"

namespace seawall::filters {
namespace {

bool overlaps_any(const BytePattern& pattern, const std::vector<BytePattern>& others) {
  return std::ranges::any_of(others, [&](const BytePattern& other) { return may_overlap(pattern, other); });
}

}  // namespace

Program::Program(std::string_view expression)
    : code_(compile(expression)),
      machine_code_(MachineCode::from(code_)),
      v4_patterns_(patterns_of(code_, true)),
      v6_patterns_(patterns_of(code_, false)) {}

bool Program::may_match_source(Address source) const {
  const std::uint32_t last =
      source.is_v4() ? offsetof(net::Ipv4Header, source) + 3 : offsetof(net::Ipv6Header, source) + 15;
  BytePattern from_source;
  for (std::uint32_t back = 0; back < source.width() / 8; ++back)
    from_source[{Field::Base::network, last - back}].set(
        (back < 8 ? source.low : source.high) >> back % 8 * 8 & 0xff);
  return overlaps_any(from_source, patterns(source.is_v4()));
}

bool Program::may_match_with(const Program& other) const {
  return std::ranges::any_of(std::array{true, false}, [&](bool is_v4) {
    return std::ranges::any_of(
        patterns(is_v4), [&](const BytePattern& own) { return overlaps_any(own, other.patterns(is_v4)); });
  });
}

}  // namespace seawall::filters
