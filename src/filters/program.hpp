#pragma once

#include "filters/byte_pattern.hpp"
#include "filters/jit.hpp"

namespace seawall::filters {

// One compiled expression. Any thread may use it.
class Program {
 public:
  // Throws Error as compile() does.
  explicit Program(std::string_view expression);

  bool matches(IpPacket packet) const {
    return machine_code_ ? machine_code_->matches(packet) : interpret(code_, packet);
  }
  bool is_interpreted() const { return !machine_code_; }
  const Bytecode& code() const { return code_; }
  const std::vector<BytePattern>& patterns(bool is_v4) const { return is_v4 ? v4_patterns_ : v6_patterns_; }

  // These are false only if no packet of that kind matches.
  bool may_match_source(Address source) const;
  bool may_match_with(const Program& other) const;

 private:
  Bytecode code_;
  std::optional<MachineCode> machine_code_;
  std::vector<BytePattern> v4_patterns_;
  std::vector<BytePattern> v6_patterns_;
};

}  // namespace seawall::filters
