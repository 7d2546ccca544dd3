#include "api/json.hpp"
#include "app/command_line.hpp"
#include "app/ctl/client.hpp"
#include "config/config.hpp"

namespace seawall::ctl {
namespace {

constexpr const char* kFooter = R"(Examples:
  seawallctl top
  seawallctl block 203.0.113.0/24 --ttl 1h
  seawallctl explain 203.0.113.7
  seawallctl unblock 203.0.113.0/24

Exit status:
  0  done
  1  the daemon failed or is not healthy
  2  a wrong command line, argument or list file
  3  the daemon could not be reached, or did not answer in time
  4  refused: it needs --force or a token, the config cannot be applied, or a capture is under way
  5  removed, but another entry still holds the address)";

std::vector<Parameter> global_parameters() {
  return {{"--server", "ADDRESS",
           "unix:PATH or HOST:PORT; by default $SEAWALL_SERVER, or " + config::AdminConfig{}.grpc},
          {"--json", "", "Print JSON, one line for each reply"},
          {"--timeout", "TIME", "The deadline of each call: 10s by default"},
          {"--token-file", "FILE",
           "A service's token, or any for a TCP port without TLS; by default $SEAWALL_TOKEN_FILE"},
          {"--ca", "FILE", "For TLS: the authority of the daemon's certificate"},
          {"--cert", "FILE", "For TLS: your certificate"},
          {"--key", "FILE", "For TLS: its key"}};
}

void declare(CLI::App& parser, const Parameter& parameter, Arguments& arguments) {
  const std::string names =
      parameter.letter.empty() ? parameter.name : parameter.letter + "," + parameter.name;
  if (parameter.value.empty()) {
    parser.add_flag_callback(names, [&] { arguments.given[parameter.name] = {""}; }, parameter.help);
    return;
  }
  const auto keep = [&](const CLI::results_t& values) {
    arguments.given[parameter.name] = values;
    return true;
  };
  CLI::Option& option = *parser.add_option(names, keep, parameter.help)->type_name(parameter.value);
  option.required(parameter.count == Count::required);
  if (parameter.count == Count::any) option.take_all();
  if (parameter.count == Count::any && option.get_positional()) option.expected(0, -1)->allow_extra_args();
  if (!parameter.choices.empty()) option.check(CLI::IsMember(parameter.choices).description(""));
  if (!parameter.choices.empty() && parameter.choices.size() < 5)
    option.type_name(CLI::detail::join(parameter.choices, "|"));
  // A request holds only UTF-8, and what an operator typed has no need of control characters.
  if (parameter.value == "FILE") return;
  option.check(
      [](const std::string& text) { return printable(text) == text ? "" : "must be printable UTF-8"; });
}

Exit execute(const Command& command, const Arguments& arguments) {
  try {
    return command.run({arguments, command.parameters, Client{arguments}, arguments.has("--json")});
  } catch (const Error& error) {
    if (arguments.has("--json")) fmt::print("{{\"error\":{}}}\n", api::json_string(error.what()));
    fmt::print(stderr, "seawallctl: {}\n", printable(error.what()));
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return failure != nullptr ? failure->exit : Exit::failed;
  }
}

constexpr std::string_view kBashScript = R"(_seawallctl() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}} command='' word words=''
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case $word in {names}) command=$word && break ;; esac
  done
  case $command:$previous in
{cases}  esac
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _seawallctl seawallctl
)";

// What follows an option is one of its choices, or else left to the shell, which offers files.
std::string value_cases(const std::string& command, const std::vector<Parameter>& parameters) {
  std::string cases;
  for (const Parameter& parameter : parameters) {
    if (!parameter.name.starts_with('-') || parameter.value.empty()) continue;
    const std::string short_form =
        parameter.letter.empty() ? "" : fmt::format(" | {}:{}", command, parameter.letter);
    cases += fmt::format("    {}:{}{}) words='{}' ;;\n", command, parameter.name, short_form,
                         fmt::join(parameter.choices, " "));
  }
  return cases;
}

std::string words_of(const std::vector<Parameter>& parameters) {
  std::string words;
  for (const Parameter& parameter : parameters) {
    words += parameter.name.starts_with('-') ? parameter.name + " "
                                             : fmt::format("{} ", fmt::join(parameter.choices, " "));
  }
  return words + "--help";
}

std::string completion_script(const std::string& shell, const std::vector<Command>& commands) {
  const std::vector<Parameter> global = global_parameters();
  std::vector<std::string> names;
  std::string cases = value_cases("*", global);
  for (const Command& command : commands) {
    names.push_back(command.name);
    cases += value_cases(command.name, command.parameters);
    cases += fmt::format("    {}:*) words='{}' ;;\n", command.name, words_of(command.parameters));
  }
  cases += fmt::format("    *) words='{} {}' ;;\n", fmt::join(names, " "), words_of(global));
  return (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") +
         fmt::format(kBashScript, fmt::arg("names", fmt::join(names, " | ")), fmt::arg("cases", cases));
}

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  for (const auto group :
       {status_commands, attack_commands, mode_commands, diversion_commands, block_commands,
        null_route_commands, filter_commands, signature_commands, challenge_commands, explain_commands,
        capture_commands, quota_commands, token_commands}) {
    for (Command& command : group()) commands.push_back(std::move(command));
  }
  commands.push_back({"completion",
                      "Print a script that completes these commands in a shell",
                      {"completion bash > /etc/bash_completion.d/seawallctl"},
                      {{"shell", "SHELL", "", Count::required, {"bash", "zsh"}}},
                      [](const Invocation& invocation) {
                        fmt::print("{}", completion_script(invocation.text("shell"), all_commands()));
                        return Exit::ok;
                      }});
  return commands;
}

int seawallctl(int argc, char** argv) {
  CLI::App program{"Looks at and steers a running seawalld.", "seawallctl"};
  program.require_subcommand(1)->fallthrough()->footer(kFooter);
  const std::vector<Parameter> global = global_parameters();
  const std::vector<Command> commands = all_commands();
  Arguments arguments;
  Exit exit = Exit::ok;

  for (const Parameter& parameter : global) declare(program, parameter, arguments);
  for (const Command& command : commands) {
    CLI::App& parser = *program.add_subcommand(command.name, command.summary);
    parser.footer("Examples:\n  seawallctl " + CLI::detail::join(command.examples, "\n  seawallctl "));
    parser.callback([&] { exit = execute(command, arguments); });
    for (const Parameter& parameter : command.parameters) declare(parser, parameter, arguments);
  }
  const int usage = app::run_program(program, argc, argv);
  return usage != 0 ? usage : static_cast<int>(exit);
}

}  // namespace
}  // namespace seawall::ctl

int main(int argc, char** argv) {
  return seawall::app::report_failure("seawallctl", [&] { return seawall::ctl::seawallctl(argc, argv); });
}
