#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "filters/ip_packet.hpp"

namespace seawall::filters {

// libpcap's bpf_insn, whose name Linux's headers use for something else.
struct Instruction {
  std::uint16_t code = 0;
  std::uint8_t if_true = 0;
  std::uint8_t if_false = 0;
  std::uint32_t k = 0;
};

// A classic BPF program, whose jumps all lead forward.
using Bytecode = std::vector<Instruction>;

inline constexpr std::size_t kLongestExpression = 1024;
inline constexpr std::size_t kMostInstructions = 512;

// With one space for each run of white space.
std::string on_one_line(std::string_view expression);
// Never asks the resolver. Throws Error, with libpcap's message if that refuses the expression.
Bytecode compile(std::string_view expression);
// By libpcap's interpreter.
bool interpret(const Bytecode& code, IpPacket packet);

}  // namespace seawall::filters
