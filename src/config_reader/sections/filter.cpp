#include "config_reader/sections/readers.hpp"
#include "filters/bytecode.hpp"

namespace seawall::config {
namespace {

// It may span lines.
std::string read_expression(const Value& value) {
  const std::string& text = value.any_text();
  value.located([&] { return filters::compile(text); });
  return filters::on_one_line(text);
}

}  // namespace

void read_filter(Section& section, Filter& filter) {
  using enum FilterAction;
  filter.name = section.require("name").identifier();
  filter.match = read_expression(section.require("match"));
  section.choice("action", filter.action,
                 {{name_of(drop), drop}, {name_of(pass), pass}, {name_of(limit), limit}});
  section.get("observe", filter.observe, &Value::boolean);

  const Value* rate = section.get("limit", filter.limit, &Value::rate);
  if (rate != nullptr && filter.action != limit) rate->refuse(R"(needs action = "limit")");
  if (filter.action == limit && !filter.limit.is_on())
    section.require("action").refuse(R"(needs a rate of packets, such as limit = "1000/s")");

  // An empty list would read as "every service", which is the opposite of what it says.
  if (const Value* names = section.find("services"); names != nullptr && names->items().empty())
    names->refuse("must not be empty");
  section.append("services", filter.services, &Value::text);
}

}  // namespace seawall::config
