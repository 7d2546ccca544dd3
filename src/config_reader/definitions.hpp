#pragma once

#include <map>

#include "config_reader/load.hpp"
#include "config_reader/section.hpp"
#include "lists/list_reader.hpp"

// The services and rules that the config and its included files define.
namespace seawall::config {

// What the readers share during one reading of the config.
struct Loading {
  std::optional<std::string> copy_of(const std::string& name) const {
    return last_good != nullptr ? last_good->copy_of(name) : std::nullopt;
  }
  const Config* running() const { return last_good != nullptr ? last_good->running() : nullptr; }

  ConfigUse use = ConfigUse::run;
  bool needs_pem_files = false;
  LastGood* last_good = nullptr;
  std::vector<std::string> faults;
  // Many services may name one CDN's file.
  std::map<std::pair<std::filesystem::path, lists::ListUse>, PrefixList> lists;
};

// A file of a service's that cannot be used.
struct Fault {
  std::string cause;
  std::string effect;  // Follows the service's name.
};

struct ParsedService {
  Service service;
  const Value* table = nullptr;
  ListsConfig lists;
  std::vector<Fault> faults;
  std::vector<std::pair<std::string, std::string>> copies;  // For LastGood::keep().
};

struct ParsedRule {
  Rule rule;
  const Value* table = nullptr;
};

struct ParsedFilter {
  Filter filter;
  const Value* table = nullptr;
};

// Reads `include`, [[service]], [[rule]] and [[filter]], and adds the listeners. `config` has the node's
// settings.
void read_services_and_rules(Section& top, const Service& defaults, Config& config, Loading& loading);

}  // namespace seawall::config
