#pragma once

#include <functional>
#include <vector>

#include "seawall/base/time.hpp"

namespace seawall::dataplane {

// Runs a function on each of the EAL's first lcores after the main one. Only the main lcore may use it.
class Lcores {
 public:
  explicit Lcores(unsigned count);

  // `body` is given the lcore's number, from 0.
  void launch(std::function<void(unsigned)> body);
  // Rethrows what a body threw.
  void join();

 private:
  struct Lcore {
    unsigned id = 0;
    unsigned number = 0;
    Lcores* all = nullptr;
    std::exception_ptr failure;
  };

  std::vector<Lcore> lcores_;
  std::function<void(unsigned)> body_;
};

// Lets an lcore that finds no work give its CPU away, for longer as the quiet lasts.
class IdleBackoff {
 public:
  void on_work(Instant now) { last_work_ = now; }
  void on_idle(Instant now) const;

 private:
  Instant last_work_;
};

}  // namespace seawall::dataplane
