#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "api/json.hpp"
#include "api/text.hpp"
#include "app/ctl/client.hpp"
#include "app/printing.hpp"

// What the commands print. The daemon's text reaches the terminal only through printable().
namespace seawall::ctl {

using app::counted;
using app::joined;
using google::protobuf::RepeatedPtrField;

// Text in aligned columns.
class Table {
 public:
  // A heading that begins with '>' makes a column of numbers.
  explicit Table(std::vector<std::string> headings) : rows_{std::move(headings)} {}

  void add(std::vector<std::string> cells);
  // Nothing if it has no rows.
  std::string text() const;
  // Drops the rows past `most`, and returns how many are left.
  std::size_t shorten(std::size_t most);
  // The first `most` rows, and a line that counts the others and ends with `hint`.
  std::string first_rows(std::size_t most, std::string_view hint) const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

// A table leaves out the cells that have no heading, so this column is there only if a row's network is
// known.
std::vector<std::string> with_network_heading(std::vector<std::string> headings, const auto& rows) {
  if (std::ranges::any_of(rows, [](const auto& row) { return row.has_network(); }))
    headings.emplace_back("NETWORK");
  return headings;
}

// The parts that are not empty, with a blank line between them.
std::string sections(const std::vector<std::string>& parts);
template <typename... Args>
std::string line(fmt::format_string<Args...> format, Args&&... args) {
  return printable(fmt::format(format, std::forward<Args>(args)...)) + "\n";
}
// "1,234,567".
std::string grouped(std::uint64_t count);
std::string per_second(double rate);
std::string entry_table(const RepeatedPtrField<v1::Entry>& entries);
std::string filter_table(const RepeatedPtrField<v1::Filter>& filters);
// "until 2031-05-04T12:00:00Z" or "with no expiry".
std::string expiry_of(const auto& message) {
  return message.has_expires() ? "until " + api::format_time(message.expires()) : "with no expiry";
}
void print_warning(const std::string& text);
// The first 20, and a count of the others.
void print_warnings(const RepeatedPtrField<std::string>& warnings);

// Prints the reply as JSON or else `text`, and the reply's warnings on standard error.
Exit show(const Invocation& invocation, const auto& reply, const std::string& text) {
  fmt::print("{}", invocation.json ? api::to_json(reply) + "\n" : text);
  std::fflush(stdout);
  if constexpr (requires { reply.warnings(); }) {
    if (!invocation.json) print_warnings(reply.warnings());
  }
  return Exit::ok;
}

// A command that makes one call with its parameters, and shows the reply as JSON or as `render` puts it.
template <typename Stub, typename Request, typename Reply>
auto calling(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*), auto render) {
  return [=](const Invocation& invocation) {
    const Reply reply = invocation.client.call(method, invocation.request<Request>());
    return show(invocation, reply, invocation.json ? "" : render(reply));
  };
}

}  // namespace seawall::ctl
