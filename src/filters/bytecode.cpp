#include "filters/bytecode.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include "base/handle.hpp"
#include "base/text.hpp"
#include "filters/names.hpp"
#include "seawall/base/error.hpp"

namespace seawall::filters {

static_assert(sizeof(Instruction) == sizeof(bpf_insn) && offsetof(Instruction, k) == offsetof(bpf_insn, k));

std::string on_one_line(std::string_view expression) {
  std::string line;
  for (const char letter : trim(expression)) {
    if (!is_blank(letter) || line.back() != ' ') line += is_blank(letter) ? ' ' : letter;
  }
  return line;
}

Bytecode compile(std::string_view expression) {
  const std::string line = on_one_line(expression);
  if (line.empty()) throw Error(R"(is empty: to match every packet, write "ip or ip6")");
  if (line.size() > kLongestExpression)
    throw Error(fmt::format("is longer than {} characters", kLongestExpression));
  const auto [safe, name] = remove_names(line);

  const Handle<pcap_t, pcap_close> pcap{pcap_open_dead(DLT_RAW, IpPacket::kMostRead)};
  if (!pcap) throw std::bad_alloc{};
  bpf_program program{};
  const Handle<bpf_program, pcap_freecode> owner{&program};
  const bool compiled = pcap_compile(pcap.get(), &program, safe.c_str(), 1, PCAP_NETMASK_UNKNOWN) == 0;
  const std::string message = compiled ? "" : printable(pcap_geterr(pcap.get()));
  if (!name.empty()) {
    if (contains(message, "syntax error"))
      throw Error(fmt::format("{}: {} is no keyword", message, quote(name)));
    throw Error(quote(name) + " is no keyword, number or address, and names of hosts are not looked up");
  }
  if (!compiled) throw Error(message);
  if (program.bf_len > kMostInstructions) {
    throw Error(
        fmt::format("compiles to {} instructions, and {} is the most; addresses belong on the blocklist",
                    program.bf_len, kMostInstructions));
  }

  Bytecode code;
  for (const bpf_insn& each : std::span{program.bf_insns, program.bf_len})
    code.push_back({each.code, each.jt, each.jf, each.k});
  return code;
}

bool interpret(const Bytecode& code, IpPacket packet) {
  return bpf_filter(reinterpret_cast<const bpf_insn*>(code.data()), packet.data, packet.length(),
                    packet.size) != 0;
}

}  // namespace seawall::filters
