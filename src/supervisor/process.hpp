#pragma once

#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>

namespace seawall::supervisor {

// SIGINT, SIGTERM and SIGHUP.
sigset_t operator_signals();

// A child process. It runs on if this object goes first.
class Process {
 public:
  // Forks. The child inherits no descriptor but the standard three, and ends with what `main` returns.
  explicit Process(const std::function<int()>& main);

  pid_t id() const { return id_; }
  void signal(int number) const;
  // Reaps it if it has.
  bool has_ended();

  // These are for after the end.
  bool exited_with(int code) const { return WIFEXITED(*status_) && WEXITSTATUS(*status_) == code; }
  bool succeeded() const { return exited_with(0); }
  std::string describe_end() const;

 private:
  pid_t id_;
  std::optional<int> status_;
};

}  // namespace seawall::supervisor
