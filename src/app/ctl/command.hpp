#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "seawall/base/error.hpp"
#include "seawall/base/time.hpp"

// Commands are data, from which the parser, the help and the shell completion are all made.
namespace seawall::ctl {

enum class Exit : int { ok = 0, failed = 1, usage = 2, unreachable = 3, refused = 4, still_listed = 5 };

// An error that ends seawallctl with a particular exit status.
struct Failure : Error {
  template <typename... Args>
  Failure(Exit status, fmt::format_string<Args...> message, Args&&... args)
      : Error(fmt::format(message, std::forward<Args>(args)...)), exit(status) {}

  Exit exit;
};

enum class Count : std::uint8_t { optional, required, any };

// An option or a positional argument of a command.
struct Parameter {
  std::string name;   // "--ttl", or without dashes a positional argument.
  std::string value;  // What it takes, such as "TIME", "N" or "FILE". Empty for a flag.
  std::string help;
  Count count = Count::optional;
  std::vector<std::string> choices;
  std::string letter;  // A short form, such as "-f".
  // The request's field that it sets. By default the one of its name, if any: --dry-run sets dry_run.
  std::string field;
};

inline const Parameter kServiceOption{"--service", "NAME", "For this service alone"};
inline const Parameter kSinceOption{
    "--since", "WHEN", "From then on: 2031-05-04T12:00:00Z, a date, or how long ago, such as 2h"};
inline const Parameter kUntilOption{"--until", "WHEN", "Up to then"};
inline const Parameter kCommentOption{"--comment", "TEXT", "Why, for whoever looks later"};
inline const Parameter kTtlOption{"--ttl", "TIME",
                                  "For so long, such as 90s, 10m or 7d; by default until removed"};

// The values that the command line gave.
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;  // By the parameter's name.

  bool has(const std::string& name) const { return given.contains(name); }
  std::vector<std::string> all(const std::string& name) const {
    return has(name) ? given.at(name) : std::vector<std::string>{};
  }
  std::string text(const std::string& name, const std::string& fallback = "") const {
    return has(name) ? given.at(name).back() : fallback;
  }

  // The readers of numbers and times throw Failure.
  std::uint32_t number(const std::string& name) const {
    if (const auto value = parse_number(text(name)); value && *value <= UINT32_MAX)
      return static_cast<std::uint32_t>(*value);
    throw Failure(Exit::usage, "{}: must be a whole number, from 0 to 4294967295", name);
  }
  Duration duration(const std::string& name) const {
    try {
      if (const Duration value = parse_duration(text(name)); value > Duration::zero()) return value;
      throw Error("must be more than 0");
    } catch (const Error& error) {
      throw Failure(Exit::usage, "{}: {}", name, error.what());
    }
  }
  // Rounded up. The longest duration fits.
  std::uint32_t seconds(const std::string& name) const {
    return static_cast<std::uint32_t>(std::chrono::ceil<std::chrono::seconds>(duration(name)).count());
  }
};

struct Invocation;  // In client.hpp.

struct Command {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;  // Each without the program's name.
  std::vector<Parameter> parameters;
  std::function<Exit(const Invocation&)> run;
};

std::vector<Command> status_commands();
std::vector<Command> attack_commands();
std::vector<Command> mode_commands();
std::vector<Command> diversion_commands();
std::vector<Command> block_commands();
std::vector<Command> challenge_commands();
std::vector<Command> filter_commands();
std::vector<Command> signature_commands();
std::vector<Command> explain_commands();
std::vector<Command> capture_commands();
std::vector<Command> null_route_commands();
std::vector<Command> quota_commands();
std::vector<Command> token_commands();

}  // namespace seawall::ctl
