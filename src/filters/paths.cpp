#include "filters/paths.hpp"

#include <pcap/bpf.h>

#include <array>

namespace seawall::filters {
namespace {

constexpr std::size_t kMostPaths = 256;
constexpr std::size_t kMostSteps = 50'000;

// What is known of a register.
struct Symbol {
  enum class Kind : std::uint8_t { unknown, constant, header_size, field };

  Kind kind = Kind::unknown;
  std::uint32_t constant = 0;
  // A field's value is (field & mask) >> shift.
  Field field;
  std::uint32_t mask = 0;
  std::uint32_t shift = 0;
};

struct Machine {
  std::size_t next = 0;
  Symbol a;
  Symbol x;
  std::array<Symbol, BPF_MEMWORDS> memory;
  Path path;
};

Symbol read_field(Field field, Path& path) {
  const Condition is_there{.field = field};
  if (std::ranges::count(path.conditions, is_there) == 0) path.conditions.push_back(is_there);
  return {.kind = Symbol::Kind::field, .field = field, .mask = UINT32_MAX >> (32 - 8 * field.size)};
}

Symbol load(const Instruction& in, Machine& machine) {
  using enum Field::Base;
  const std::uint32_t size = BPF_SIZE(in.code) == BPF_W ? 4 : BPF_SIZE(in.code) == BPF_H ? 2 : 1;
  const unsigned mode = BPF_MODE(in.code);
  if (mode == BPF_IMM) return {Symbol::Kind::constant, in.k};
  if (mode == BPF_MEM) return machine.memory.at(in.k);
  if (mode == BPF_LEN) return read_field({length, 0, 4}, machine.path);
  if (mode == BPF_MSH && in.k == 0) return {Symbol::Kind::header_size};
  if (in.k <= IpPacket::kMostRead) {
    if (mode == BPF_ABS) return read_field({network, in.k, size}, machine.path);
    if (mode == BPF_IND && machine.x.kind == Symbol::Kind::header_size)
      return read_field({transport, in.k, size}, machine.path);
  }
  machine.path.is_exact = false;
  return {};
}

std::optional<std::uint32_t> operand_of(const Instruction& in, const Machine& machine) {
  if (BPF_SRC(in.code) == BPF_K) return in.k;
  return machine.x.kind == Symbol::Kind::constant ? std::optional{machine.x.constant} : std::nullopt;
}

void calculate(const Instruction& in, Machine& machine) {
  Symbol& a = machine.a;
  const std::optional<std::uint32_t> operand = operand_of(in, machine);
  const bool is_known = a.kind == Symbol::Kind::field && operand;
  if (is_known && BPF_OP(in.code) == BPF_AND) {
    a.mask &= *operand << a.shift;
  } else if (is_known && BPF_OP(in.code) == BPF_RSH && *operand < 32 - a.shift) {
    a.shift += *operand;
    a.mask &= UINT32_MAX << a.shift;
  } else {
    a = {};
    machine.path.is_exact = false;
  }
}

// Under which a jump is taken.
std::optional<Condition> condition_of(const Instruction& in, const Machine& machine) {
  const Symbol& a = machine.a;
  const std::optional<std::uint32_t> operand = operand_of(in, machine);
  if (a.kind != Symbol::Kind::field || !operand) return std::nullopt;
  if (BPF_OP(in.code) == BPF_JSET) return Condition{a.field, a.mask & *operand << a.shift, 0, 0, true};
  const std::uint64_t low = (std::uint64_t{*operand} + (BPF_OP(in.code) == BPF_JGT ? 1 : 0)) << a.shift;
  if (low > a.mask) return Condition{.field = a.field, .negated = true};
  const auto bound = static_cast<std::uint32_t>(low);
  return Condition{a.field, a.mask, bound, BPF_OP(in.code) == BPF_JEQ ? bound : a.mask};
}

// Finds the contradictions that libpcap's programs are full of: those within one byte, such as the protocol.
bool is_possible(const Path& path, const Condition& added) {
  if (added.field.size != 1) return true;
  for (std::uint32_t value = 0; value <= 0xff; ++value) {
    const auto holds = [&](const Condition& other) {
      return other.field != added.field || other.holds(value);
    };
    if (added.holds(value) && std::ranges::all_of(path.conditions, holds)) return true;
  }
  return false;
}

void branch(const Instruction& in, const Machine& machine, std::vector<Machine>& pending) {
  for (const bool taken : {false, true}) {
    std::optional<Condition> condition = condition_of(in, machine);
    if (condition) condition->negated = condition->negated == taken;
    if (condition && !is_possible(machine.path, *condition)) continue;
    Machine& successor = pending.emplace_back(machine);
    successor.next += taken ? in.if_true : in.if_false;
    if (condition) successor.path.conditions.push_back(*condition);
    successor.path.is_exact &= condition.has_value();
  }
}

// For an instruction that has one successor.
void execute(const Instruction& in, Machine& machine) {
  switch (BPF_CLASS(in.code)) {
    case BPF_LD:
      machine.a = load(in, machine);
      break;
    case BPF_LDX:
      machine.x = load(in, machine);
      break;
    case BPF_ST:
      machine.memory.at(in.k) = machine.a;
      break;
    case BPF_STX:
      machine.memory.at(in.k) = machine.x;
      break;
    case BPF_ALU:
      calculate(in, machine);
      break;
    case BPF_JMP:
      machine.next += in.k;
      break;
    default:
      BPF_MISCOP(in.code) == BPF_TAX ? machine.x = machine.a : machine.a = machine.x;
  }
}

}  // namespace

std::optional<std::vector<Path>> matching_paths(const Bytecode& code, bool is_v4) {
  const Condition version{{Field::Base::network, 0, 1}, 0xff, is_v4 ? 0x45U : 0x60U, is_v4 ? 0x4fU : 0x6fU};
  std::vector<Machine> pending{{.path = {{version}}}};
  std::vector<Path> paths;
  for (std::size_t steps = 0; !pending.empty(); ++steps) {
    if (steps == kMostSteps || paths.size() == kMostPaths) return std::nullopt;
    const Instruction& in = code.at(pending.back().next++);
    const bool returns = BPF_CLASS(in.code) == BPF_RET;
    if (!returns && (BPF_CLASS(in.code) != BPF_JMP || BPF_OP(in.code) == BPF_JA)) {
      execute(in, pending.back());
      continue;
    }
    Machine machine = std::move(pending.back());
    pending.pop_back();
    if (!returns) {
      branch(in, machine, pending);
    } else if (BPF_RVAL(in.code) != BPF_K) {
      return std::nullopt;
    } else if (in.k != 0) {
      paths.push_back(std::move(machine.path));
    }
  }
  return paths;
}

}  // namespace seawall::filters
