#include "app/command_line.hpp"
#include "app/commands.hpp"
#include "inspector/program.hpp"
#include "rules/pattern_cache.hpp"
#include "supervisor/reporting.hpp"

namespace seawall::app {
namespace {

CLI::App& add_command(CLI::App& program, const std::string& name, const std::string& summary,
                      std::string& config) {
  CLI::App& command = *program.add_subcommand(name, summary);
  command.add_option("-c,--config", config, "The config file")->required()->type_name("FILE");
  return command;
}

// For the commands that look at the machine.
CLI::App& add_host_command(CLI::App& program, const std::string& name, const std::string& summary,
                           std::string& config, std::string& root) {
  CLI::App& command = *program.add_subcommand(name, summary);
  command.add_option("-c,--config", config, std::string{"The config file; by default "} + kInstalledConfig)
      ->type_name("FILE");
  command.add_option("--root", root, "Find /proc and /sys under this directory")
      ->check(CLI::ExistingDirectory);
  return command;
}

int seawalld(int argc, char** argv) {
  CLI::App program{"Seawall sits in the wire in front of web servers and absorbs floods.", "seawalld"};
  program.require_subcommand(1);
  program.footer(R"(Examples:
  seawalld init --outside enp1s0 --inside enp2s0 --protect 198.18.0.2
  seawalld check -c seawall.toml
  seawalld doctor -c seawall.toml
  seawalld replay -c seawall.toml traffic.pcap
  seawalld run -c seawall.toml

Exit status: 0 on success, 1 on failure, 2 for a wrong command line.)");
  std::string config;

  add_command(program, "run", "Forward and filter until SIGINT or SIGTERM; SIGHUP reloads", config)
      .callback([&] {
        rules::enable_pattern_cache([](std::string_view text) { supervisor::report("info", text); });
        run(config);
      });
  add_command(program, "check", "Read a config and its lists, and show what would be in force", config)
      .callback([&] { check(config); });
  add_command(program, "withdraw-routes", "Take the routes of a dead daemon out of GoBGP", config)
      .callback([&] { withdraw_routes(config); });

  std::string wire = "auto";
  add_command(program, "wire", "Bypass or shut the wire while no daemon runs", config)
      .callback([&] { set_wire(config, wire); })
      ->add_option("state", wire,
                   "auto, the default, does what a failure would; the others need only [ports]")
      ->check(CLI::IsMember({"auto", "bypass", "shut"}));

  std::string root = "/";
  const auto config_or_installed = [&] { return config.empty() ? kInstalledConfig : config; };
  InitOptions choices;
  CLI::App& starter = add_host_command(program, "init",
                                       "List the cards, and write a config that only observes", config, root);
  starter.callback([&] { init(config_or_installed(), root, choices); });
  starter.add_option("--outside", choices.outside, "The interface or PCI address that faces the clients")
      ->type_name("CARD");
  starter.add_option("--inside", choices.inside, "The one that faces the servers")->type_name("CARD");
  starter.add_option("--protect", choices.protect, "The servers' addresses or prefixes")
      ->type_name("PREFIX")
      ->delimiter(',');
  starter
      .add_option("--driver", choices.driver, "By default pci where the cards allow it, or else af_packet")
      ->check(CLI::IsMember({"pci", "af_xdp", "af_packet"}));
  starter.add_flag("--list", choices.list, "Only list the cards");
  starter.add_flag("--force", choices.force,
                   "Replace a config that has been edited, and keep it as FILE.old");

  add_host_command(program, "prepare", "Bind the cards of pci: ports, and reserve hugepages", config, root)
      .callback([&] { prepare(config_or_installed(), root); });
  add_host_command(program, "doctor", "Check this machine, and say what to mend", config, root).callback([&] {
    doctor(config, root);
  });

  ReplayOptions options;
  CLI::App& replayer =
      add_command(program, "replay", "Show who would have been refused in a capture, and why", config);
  replayer.callback([&] { replay(config, options); });
  replayer.add_option("capture", options.capture, "A pcap or pcapng file, gzipped or not")
      ->required()
      ->type_name("FILE");
  replayer.add_option("--passed", options.passed, "Write the frames that pass, unchanged")
      ->type_name("OUT.pcap");
  replayer.add_option("--replies", options.replies, "Write what Seawall would have sent")
      ->type_name("OUT.pcap");
  replayer.add_flag("--json", options.json, "Print the report as JSON");

  // The empty group hides it: only the daemon runs it.
  program.add_subcommand("inspector")->group("")->callback(inspector::run_program);

  return run_program(program, argc, argv);
}

}  // namespace
}  // namespace seawall::app

int main(int argc, char** argv) {
  return seawall::app::report_failure("seawalld", [&] { return seawall::app::seawalld(argc, argv); });
}
