#include "bgp/flow_components.hpp"

#include <array>

namespace seawall::bgp {
namespace {

// The bits of an operator: RFC 8955 4.2.1.
constexpr unsigned kEndOfList = 0x80;
constexpr unsigned kAnd = 0x40;
constexpr unsigned kTwoBytes = 0x10;
constexpr unsigned kLess = 4;
constexpr unsigned kGreater = 2;
constexpr unsigned kEqual = 1;
constexpr unsigned kNoneSet = 2;
constexpr unsigned kAllSet = 1;

class OperatorList {
 public:
  explicit OperatorList(Component component) : bytes_(1, static_cast<char>(component)) {}

  void add(unsigned operation, std::size_t value) {
    last_ = bytes_.size();
    bytes_ += static_cast<char>(operation | (value > 0xff ? kTwoBytes : 0));
    if (value > 0xff) bytes_ += static_cast<char>(value >> 8);
    bytes_ += static_cast<char>(value);
  }
  std::string finish() {
    bytes_[last_] = static_cast<char>(static_cast<std::uint8_t>(bytes_[last_]) | kEndOfList);
    return bytes_;
  }

 private:
  std::string bytes_;
  std::size_t last_ = 0;
};

void add_ranges(OperatorList& list, const Values& values, std::size_t end) {
  for (std::size_t first = 0; first < end; ++first) {
    if (!values[first]) continue;
    std::size_t last = first;
    while (last + 1 < end && values[last + 1]) ++last;
    if (first == last) {
      list.add(kEqual, first);
    } else {
      if (first > 0) list.add(kGreater | kEqual, first);
      if (last + 1 < end) list.add(kLess | kEqual | (first > 0 ? kAnd : 0), last);
    }
    first = last;
  }
}

// Covers the values with alternatives that each test as few bits as they can.
void add_bitmasks(OperatorList& list, Values left, const Values& unwanted, unsigned all_bits) {
  for (unsigned value = 0; value <= all_bits; ++value) {
    if (!left[value]) continue;
    const auto admits_unwanted = [&](unsigned tested) {
      for (unsigned other = 0; other <= all_bits; ++other) {
        if (unwanted[other] && ((other ^ value) & tested) == 0) return true;
      }
      return false;
    };
    unsigned tested = all_bits;
    for (unsigned bit = 0x80; bit != 0; bit >>= 1) {
      if (!admits_unwanted(tested & ~bit)) tested &= ~bit;
    }
    if ((tested & value) != 0) list.add(kAllSet, tested & value);
    if ((tested & ~value) != 0) list.add(kNoneSet | ((tested & value) != 0 ? kAnd : 0), tested & ~value);
    for (unsigned other = value; other <= all_bits; ++other) {
      if (((other ^ value) & tested) == 0) left.reset(other);
    }
  }
}

Values values_below(std::size_t end) {
  return Values{}.set() >> (Values{}.size() - end);
}

Values fragment_values() {
  Values values;
  for (const unsigned kind : std::array{0U, kFirstFragment, kLaterFragment, kLaterFragment | kLastFragment})
    values.set(kind).set(kind | kDontFragment);
  return values;
}

}  // namespace

const Values& all_values(Component component) {
  using enum Component;
  static const Values two_bytes = values_below(0x10000);
  static const Values one_byte = values_below(0x100);
  static const Values six_bits = values_below(0x40);
  static const Values fragments = fragment_values();
  if (component == source_port || component == destination_port || component == length) return two_bytes;
  return component == fragment ? fragments : component == dscp ? six_bits : one_byte;
}

std::string encode_component(Component component, const Values& values) {
  OperatorList list{component};
  const Values& all = all_values(component);
  if (component == Component::tcp_flags || component == Component::fragment) {
    add_bitmasks(list, values, all & ~values, component == Component::fragment ? 0xf : 0xff);
  } else {
    add_ranges(list, values, all.count());
  }
  return list.finish();
}

}  // namespace seawall::bgp
