#pragma once

#include <cstddef>
#include <cstdint>

namespace seawall::test {

// Where a test's choices come from: a seed, or a fuzzer's input. Dice that show only 0 do no mischief.
class Dice {
 public:
  virtual ~Dice() = default;
  virtual std::uint32_t below(std::size_t bound) = 0;

  bool one_in(std::size_t chances) { return below(chances) == chances - 1; }
  template <typename Choices>
  auto pick(const Choices& choices) {
    return choices[below(choices.size())];
  }
};

// SplitMix64, which unlike <random> costs nothing to compile.
class SeededDice : public Dice {
 public:
  explicit SeededDice(std::uint64_t seed) : state_(seed) {}

  std::uint32_t below(std::size_t bound) override {
    std::uint64_t mixed = state_ += 0x9e37'79b9'7f4a'7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58'476d'1ce4'e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d0'49bb'1331'11eb;
    return static_cast<std::uint32_t>((mixed ^ mixed >> 31) % bound);
  }

 private:
  std::uint64_t state_;
};

}  // namespace seawall::test
