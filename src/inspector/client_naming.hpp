#pragma once

#include "base/bytes.hpp"
#include "base/text.hpp"
#include "inspector/field_block.hpp"
#include "seawall/base/address.hpp"

namespace seawall::inspector {

// Names the client in X-Forwarded-For, for an origin that sees the inspector's own address. A request leaves
// with exactly one such field, which keeps what came in it only if the client is a trusted proxy.
class ClientNaming {
 public:
  ClientNaming(Address client, bool is_trusted) : client_(client.to_string()), is_trusted_(is_trusted) {}

  // `head` is whole, and has no folded line.
  std::string apply(std::string_view head) const {
    std::string named;
    std::string earlier;
    for (std::string_view lines = trim(head); !lines.empty();) {
      const std::string_view line = take_item(lines, '\n');
      const std::size_t colon = line.find(':');
      if (named.empty() || !take_field(line.substr(0, colon), line.substr(colon + 1), earlier))
        named.append(line).append("\r\n");
    }
    return named.append("X-Forwarded-For: ").append(earlier).append(client_).append("\r\n\r\n");
  }

  FieldBlock apply(const FieldBlock& head) const {
    std::vector<nghttp2_nv> fields;
    head.list_fields(fields);
    FieldBlock named;
    std::string earlier;
    const auto add = [&](std::string_view name, std::string_view value, bool is_never_indexed) {
      const std::string line = std::string{name}.append(": ").append(value).append("\n");
      named.add(
          {line, static_cast<std::uint32_t>(name.size()), Field::role_of(name, value), is_never_indexed});
    };
    for (const nghttp2_nv& field : fields) {
      const std::string_view name = as_text({field.name, field.namelen});
      const std::string_view value = as_text({field.value, field.valuelen});
      if (!take_field(name, value, earlier)) add(name, value, (field.flags & NGHTTP2_NV_FLAG_NO_INDEX) != 0);
    }
    add(kName, earlier + client_, false);
    return named;
  }

 private:
  static constexpr std::string_view kName = "x-forwarded-for";

  // True if the field is to be left out. CGI and its successors take an underscore for a hyphen.
  bool take_field(std::string_view name, std::string_view value, std::string& earlier) const {
    if (is_trusted_ && equals_lower(name, kName) && !trim(value).empty())
      earlier.append(trim(value)).append(", ");
    std::string as_read = lower_case(name);
    std::ranges::replace(as_read, '_', '-');
    // Some frameworks believe these two before it.
    return as_read == kName || (!is_trusted_ && (as_read == "forwarded" || as_read == "x-real-ip"));
  }

  std::string client_;
  bool is_trusted_;
};

}  // namespace seawall::inspector
