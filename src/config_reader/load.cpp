// Parses the config file, and hands it to the readers that each of its uses needs.

#include "config_reader/load.hpp"

#include <fmt/format.h>

#include <fstream>

#include "base/text.hpp"
#include "config_reader/sections/readers.hpp"
#include "config_reader/toml_text.hpp"

namespace seawall::config {
namespace {

toml::table parse_file(const std::filesystem::path& file) {
  return parse_toml(read_config_text(file), file);
}

bool is_wire_key(std::string_view key) {
  return key == "ports" || key.starts_with("ports.") || key == "eal_args" || key == "state_dir" ||
         key == "wire_hook";
}

// The file with every line blanked, except those of [ports], [routing] and the top-level keys that `wire`
// reads.
std::string wire_lines(const std::filesystem::path& file) {
  std::ifstream input{file};
  std::string kept;
  std::string table;
  std::ptrdiff_t open_lists = 0;
  for (std::string line; std::getline(input, line); kept += '\n') {
    const std::string_view code = trim(std::string_view{line}.substr(0, line.find('#')));
    const bool is_header = open_lists <= 0 && code.starts_with('[');
    if (is_header) table = trim(code, "[] \t");
    const bool is_assignment = contains(code, "=");
    const bool wanted =
        table.empty() ? is_assignment && is_wire_key(trim(code.substr(0, code.find('='))))
                      : (table == "ports" || table.starts_with("routing")) && (is_header || is_assignment);
    if (!wanted && open_lists <= 0) continue;
    kept += line;
    open_lists += std::ranges::count(code, '[') - std::ranges::count(code, ']');
  }
  return kept;
}

// If the file is not valid TOML as a whole, its fault becomes a warning, provided that wire_lines() are.
toml::table parse_for_wire(const std::filesystem::path& file, std::vector<std::string>& warnings) {
  try {
    return parse_file(file);
  } catch (const Error& fault) {
    warnings.emplace_back(fault.what());
  }
  try {
    if (toml::table part = parse_toml(wire_lines(file), file); part.contains("ports")) return part;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the fault of the whole file says more.
  }
  throw Error(warnings.back());
}

std::vector<std::string> read_hook_unchecked(const Value& value) {
  std::vector<std::string> hook;
  for (const Value& word : value.items()) hook.push_back(hook.empty() ? word.path().string() : word.text());
  return hook;
}

Config load(const std::filesystem::path& file, Loading& loading) {
  Config config;
  const Document document{file, parse_file(file), config.warnings};
  Section::read(Value{document}, read_config, config, loading);
  return config;
}

}  // namespace

Config load_config(const std::filesystem::path& file, ConfigUse use) {
  Loading loading{.use = use, .needs_pem_files = use == ConfigUse::run};
  Config config = load(file, loading);
  refuse_faults(loading.faults);
  return config;
}

Config load_config(const std::filesystem::path& file, std::vector<std::string>& faults) {
  Loading loading;
  Config config = load(file, loading);
  faults = std::move(loading.faults);
  return config;
}

Config load_config(const std::filesystem::path& file, LastGood& last_good, ConfigUse use) {
  Loading loading{.use = use, .last_good = &last_good};
  Config config = load(file, loading);
  if (has_lone_service(config) && !config.services[0].fault.empty()) refuse_faults(loading.faults);
  return config;
}

bool has_lone_service(const Config& config) {
  return config.services.size() == 1 && config.services[0].file.empty();
}

void refuse_faults(std::span<const std::string> faults) {
  if (!faults.empty()) throw Error(fmt::format("{}", fmt::join(faults, "\n")));
}

std::shared_ptr<const BgpConfig> load_bgp_config(const std::filesystem::path& file) {
  Config config;
  const Document document{file, parse_file(file), config.warnings};
  Section::read(Value{document}, [&](Section& top) {
    top.table("bgp", read_bgp, config);
    top.ignore_other_keys();
  });
  return config.bgp;
}

// `seawalld wire` must work when the rest of the file does not.
Config load_wire_config(const std::filesystem::path& file) {
  Config config;
  const Document document{file, parse_for_wire(file, config.warnings), config.warnings};
  Section::read(Value{document}, [&](Section& top) {
    const auto get_or_warn = [&](std::string_view key, auto& setting, auto convert) {
      try {
        top.get(key, setting, convert);
      } catch (const Error& error) {
        config.warnings.emplace_back(error.what());
      }
    };
    read_ports(top, config);
    get_or_warn("state_dir", config.state_dir, &Value::path);
    get_or_warn("wire_hook", config.failure.hook, read_hook_unchecked);
    top.ignore_other_keys();
  });
  if (!config.ports) throw Error(file.string() + ": `wire` needs [ports] with outside and inside");
  return config;
}

}  // namespace seawall::config
