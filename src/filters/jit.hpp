#pragma once

#include <memory>
#include <optional>

#include "filters/bytecode.hpp"

struct rte_bpf;

namespace seawall::filters {

// Machine code from rte_bpf's JIT. It needs no EAL.
class MachineCode {
 public:
  // Nothing if the process may not make memory executable, or the program is of a kind that is left to the
  // interpreter.
  static std::optional<MachineCode> from(const Bytecode& code);

  bool matches(IpPacket packet) const;

 private:
  std::shared_ptr<rte_bpf> loaded_;
  std::uint64_t (*function_)(void*) = nullptr;
};

}  // namespace seawall::filters
