// Translates classic BPF for rte_bpf. DPDK's own rte_bpf_convert allocates from the EAL's heap, which `check`
// and `replay` do not have, and passes on instructions that the JIT of 22.11 gets wrong.

#include "filters/jit.hpp"

#include <pcap/bpf.h>
#include <rte_bpf.h>
#include <rte_mbuf.h>

#include <cstring>

namespace seawall::filters {
namespace {

// rte_bpf's verifier follows every path through a program, and there can be billions.
constexpr std::uint64_t kMostVerifiedPaths = 1'000;
constexpr unsigned kMostPadding = 4;

// A load from the packet wants the mbuf in R6, puts its result in R0, and overwrites R1 to R5.
constexpr std::uint8_t kA = EBPF_REG_0;
constexpr std::uint8_t kMbuf = EBPF_REG_6;
constexpr std::uint8_t kX = EBPF_REG_7;
constexpr std::uint8_t kOperand = EBPF_REG_8;
constexpr std::uint8_t kStack = EBPF_REG_10;

std::uint64_t count_paths(const Bytecode& code) {
  std::vector<std::uint64_t> from(code.size(), 1);
  for (std::size_t at = code.size(); at-- > 0;) {
    const Instruction& in = code[at];
    if (BPF_CLASS(in.code) == BPF_RET) continue;
    if (BPF_CLASS(in.code) != BPF_JMP) {
      from[at] = from[at + 1];
    } else if (BPF_OP(in.code) == BPF_JA) {
      from[at] = from[at + 1 + in.k];
    } else {
      from[at] = std::min(from[at + 1 + in.if_true] + from[at + 1 + in.if_false], kMostVerifiedPaths + 1);
    }
  }
  return from[0];
}

bool ends_block(const Instruction& in) {
  return BPF_CLASS(in.code) == BPF_JMP || BPF_CLASS(in.code) == BPF_RET;
}

// Whether each instruction begins a basic block.
std::vector<bool> block_starts(const Bytecode& code) {
  std::vector<bool> starts(code.size() + 1);
  starts[0] = true;
  for (std::size_t next = 1; next <= code.size(); ++next) {
    const Instruction& in = code[next - 1];
    if (ends_block(in)) starts[next] = true;
    if (BPF_CLASS(in.code) != BPF_JMP) continue;
    if (BPF_OP(in.code) == BPF_JA) starts[next + in.k] = true;
    starts[next + in.if_true] = starts[next + in.if_false] = true;
  }
  return starts;
}

// The JIT sizes a forward jump by its previous pass, and stops when the total size repeats. With several such
// jumps it may never stop, or stop while offsets still move and then jump into the middle of an instruction.
// So the blocks are laid out last to first, and only the jump to the first leads forward.
class Translator {
 public:
  // Each block begins with `padding` instructions that do nothing.
  explicit Translator(unsigned padding) : padding_(padding) {}

  // Empty if an instruction is left to the interpreter.
  std::vector<ebpf_insn> translate(const Bytecode& code) {
    emit(EBPF_ALU64 | EBPF_MOV | BPF_X, kMbuf, EBPF_REG_1);
    set(kA, 0);
    set(kX, 0);
    const std::size_t entry = out_.size();
    emit(BPF_JMP | BPF_JA, 0);
    no_match_ = out_.size();
    const auto is_indexed = [](const Instruction& in) {
      return BPF_CLASS(in.code) == BPF_LD && BPF_MODE(in.code) == BPF_IND;
    };
    if (std::ranges::any_of(code, is_indexed)) finish(0);

    const std::vector<bool> starts = block_starts(code);
    places_.resize(code.size());
    for (std::size_t end = code.size(), first = end; first-- > 0;) {
      if (!starts[first]) continue;
      places_[first] = out_.size();
      for (unsigned count = 0; count < padding_; ++count) set(kOperand, 0);
      for (std::size_t at = first; at < end; ++at) {
        if (!add(code[at], at + 1)) return {};
      }
      if (!ends_block(code[end - 1])) jump(BPF_JA, places_[end]);
      end = first;
    }
    out_[entry].off = static_cast<std::int16_t>(places_[0] - entry - 1);
    return out_;
  }

 private:
  void emit(unsigned code, std::uint8_t to, std::uint8_t from = 0, std::uint32_t value = 0, int offset = 0) {
    out_.push_back({static_cast<std::uint8_t>(code), to, from, static_cast<std::int16_t>(offset),
                    static_cast<std::int32_t>(value)});
  }
  void set(std::uint8_t to, std::uint32_t value) { emit(BPF_ALU | EBPF_MOV | BPF_K, to, 0, value); }
  void copy(std::uint8_t to, std::uint8_t from) { emit(BPF_ALU | EBPF_MOV | BPF_X, to, from); }
  void finish(std::uint32_t result) {
    set(kA, result);
    emit(BPF_JMP | EBPF_EXIT, 0);
  }
  void jump(unsigned operation, std::size_t place, std::uint8_t left = 0, std::uint8_t right = 0) {
    emit(BPF_JMP | operation, left, right, 0, static_cast<int>(place) - static_cast<int>(out_.size()) - 1);
  }
  static int slot(std::uint32_t index) { return -8 * static_cast<int>(index + 1); }

  bool add(const Instruction& in, std::size_t next) {
    switch (BPF_CLASS(in.code)) {
      case BPF_LD:
        return add_load(in, kA);
      case BPF_LDX:
        return add_load(in, kX);
      case BPF_ST:
      case BPF_STX:
        emit(BPF_STX | BPF_MEM | BPF_W, kStack, BPF_CLASS(in.code) == BPF_ST ? kA : kX, 0, slot(in.k));
        return true;
      case BPF_ALU:
        return add_arithmetic(in);
      case BPF_JMP:
        add_jump(in, next);
        return true;
      case BPF_RET:
        finish(in.k != 0 ? 1 : 0);
        return BPF_RVAL(in.code) == BPF_K;
      default:
        BPF_MISCOP(in.code) == BPF_TAX ? copy(kX, kA) : copy(kA, kX);
        return true;
    }
  }

  // rte_bpf ends the program with 0 at a load past the packet, but only if the offset is too small to wrap.
  bool add_load(const Instruction& in, std::uint8_t to) {
    switch (BPF_MODE(in.code)) {
      case BPF_IMM:
        set(to, in.k);
        return true;
      case BPF_MEM:
        emit(BPF_LDX | BPF_MEM | BPF_W, to, kStack, 0, slot(in.k));
        return true;
      case BPF_LEN:
        emit(BPF_LDX | BPF_MEM | BPF_W, to, kMbuf, 0, offsetof(rte_mbuf, pkt_len));
        emit(BPF_ALU | BPF_ADD, to, 0, net::kEthernetSize);
        return true;
      case BPF_ABS:
        emit(in.code, 0, 0, in.k);
        break;
      case BPF_IND:
        set(kOperand, IpPacket::kMostRead);
        jump(BPF_JGT | BPF_X, no_match_, kX, kOperand);
        emit(in.code, 0, kX, in.k);
        break;
      default:  // BPF_MSH: the size of an IPv4 header.
        copy(kOperand, kA);
        emit(BPF_LD | BPF_ABS | BPF_B, 0, 0, in.k);
        emit(BPF_ALU | BPF_AND | BPF_K, kA, 0, 0xf);
        emit(BPF_ALU | BPF_LSH | BPF_K, kA, 0, 2);
        copy(kX, kA);
        copy(kA, kOperand);
    }
    return in.k <= IpPacket::kMostRead;
  }

  // The two kinds of BPF differ in a shift by 32 or more, and the verifier itself divides what it knows.
  bool add_arithmetic(const Instruction& in) {
    const unsigned operation = BPF_OP(in.code);
    const bool by_x = BPF_SRC(in.code) == BPF_X;
    const bool shifts = operation == BPF_LSH || operation == BPF_RSH;
    if (operation == BPF_DIV || operation == BPF_MOD || (shifts && (by_x || in.k >= 32))) return false;
    emit(in.code, kA, by_x ? kX : 0, by_x || operation == BPF_NEG ? 0 : in.k);
    return true;
  }

  // Always against a register: a constant would be sign-extended, and the JIT encodes a JSET with one under
  // 128 as an instruction that is three bytes short.
  void add_jump(const Instruction& in, std::size_t next) {
    if (BPF_OP(in.code) == BPF_JA) return jump(BPF_JA, places_[next + in.k]);
    const bool by_x = BPF_SRC(in.code) == BPF_X;
    if (!by_x) set(kOperand, in.k);
    jump(BPF_OP(in.code) | BPF_X, places_[next + in.if_true], kA, by_x ? kX : kOperand);
    jump(BPF_JA, places_[next + in.if_false]);
  }

  unsigned padding_;
  std::vector<ebpf_insn> out_;
  std::vector<std::size_t> places_;  // In `out_`, of each classic instruction that begins a block.
  std::size_t no_match_ = 0;
};

// The JIT gives a jump of 129 or 130 bytes backward a displacement of one byte, which wraps. Other bytes can
// look like such a jump, which costs only another attempt.
bool may_have_wrapped_jump(const rte_bpf_jit& jit) {
  const Bytes code{reinterpret_cast<const std::uint8_t*>(jit.func), jit.sz};
  // The one address in the code. It looks like that in one process of 16, and would spoil every attempt.
  const auto called = reinterpret_cast<std::uintptr_t>(&__rte_pktmbuf_read);
  for (std::size_t at = 0; at + 1 < code.size(); ++at) {
    if (code.size() - at >= sizeof called && std::memcmp(&code[at], &called, sizeof called) == 0) {
      at += sizeof called - 1;
    } else if ((code[at] == 0xeb || code[at] >> 4U == 7) && (code[at + 1] == 126 || code[at + 1] == 127)) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<MachineCode> MachineCode::from(const Bytecode& code) {
  if (count_paths(code) > kMostVerifiedPaths) return std::nullopt;
  for (unsigned padding = 0; padding <= kMostPadding; ++padding) {
    const std::vector<ebpf_insn> translated = Translator{padding}.translate(code);
    if (translated.empty()) break;
    const rte_bpf_prm parameters{
        .ins = translated.data(),
        .nb_ins = static_cast<std::uint32_t>(translated.size()),
        .prog_arg = {
            .type = RTE_BPF_ARG_PTR_MBUF, .size = sizeof(rte_mbuf), .buf_size = IpPacket::kMostRead}};
    MachineCode result;
    result.loaded_ = {rte_bpf_load(&parameters), rte_bpf_destroy};
    rte_bpf_jit jit{};
    if (!result.loaded_ || rte_bpf_get_jit(result.loaded_.get(), &jit) != 0 || jit.func == nullptr) break;
    result.function_ = jit.func;
    if (!may_have_wrapped_jump(jit)) return result;
  }
  return std::nullopt;
}

bool MachineCode::matches(IpPacket packet) const {
  rte_mbuf mbuf;  // The code reads only these fields.
  mbuf.buf_addr = const_cast<std::uint8_t*>(packet.data);
  mbuf.data_off = 0;
  mbuf.data_len = static_cast<std::uint16_t>(packet.size);
  mbuf.pkt_len = packet.size;
  return function_(&mbuf) != 0;
}

}  // namespace seawall::filters
