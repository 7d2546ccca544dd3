#include "net/client_hello.hpp"

#include "base/text.hpp"

namespace seawall::net {
namespace {

constexpr std::uint8_t kHandshakeRecord = 22;
constexpr std::uint8_t kTlsMajorVersion = 3;
constexpr std::uint8_t kClientHelloMessage = 1;
constexpr std::size_t kTlsHeaderSize = 5;
constexpr std::size_t kMessageHeaderSize = 4;
constexpr std::size_t kLongestFragment = 16'384;
constexpr std::size_t kLongestHelloBody = 131'396;  // With every vector at its longest.
constexpr std::size_t kRandomSize = 32;
constexpr std::size_t kLongestSessionId = 32;

enum class HelloExtent : std::uint8_t { partial, whole, malformed };

// Gives `take` each record's share of the first handshake message (RFC 8446 5.1).
template <typename Take>
HelloExtent for_each_fragment(Bytes stream, Take take) {
  std::uint32_t header = 0;  // The message's type and length, which records may cut too.
  for (std::size_t seen = 0; !stream.empty();) {
    if (stream[0] != kHandshakeRecord || (stream.size() > 1 && stream[1] != kTlsMajorVersion))
      return HelloExtent::malformed;
    if (stream.size() < kTlsHeaderSize) break;
    const std::size_t size = Be16::load(&stream[3]);
    if (size == 0 || size > kLongestFragment) return HelloExtent::malformed;
    const Bytes fragment = stream.subspan(kTlsHeaderSize, std::min(size, stream.size() - kTlsHeaderSize));
    stream = stream.subspan(kTlsHeaderSize + fragment.size());

    if (seen == 0 && !fragment.empty() && fragment[0] != kClientHelloMessage) return HelloExtent::malformed;
    for (std::size_t at = 0; at < fragment.size() && seen + at < kMessageHeaderSize; ++at)
      header = header << 8 | fragment[at];
    const std::size_t record_end = seen + size;
    seen += fragment.size();
    take(fragment);
    if (seen < kMessageHeaderSize) continue;

    // A hello ends with its record.
    const std::size_t body_size = header & 0xff'ffff;
    if (body_size > kLongestHelloBody || record_end > kMessageHeaderSize + body_size)
      return HelloExtent::malformed;
    if (seen == kMessageHeaderSize + body_size) return HelloExtent::whole;
  }
  return HelloExtent::partial;
}

// Reads TLS's numbers and vectors. A fault sets a flag that nested readers share, and ends all reading.
class FieldReader {
 public:
  FieldReader(Bytes bytes, bool& malformed) : rest_(bytes), malformed_(malformed) {}

  bool has_more() const { return !rest_.empty() && !malformed_; }
  void require(bool holds) { malformed_ = malformed_ || !holds; }
  void require_end() { require(rest_.empty()); }

  Bytes bytes(std::size_t size) {
    require(size <= rest_.size());
    if (malformed_) return {};
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }
  std::uint16_t number(std::size_t size) {
    unsigned value = 0;
    for (const std::uint8_t byte : bytes(size)) value = value << 8 | byte;
    return static_cast<std::uint16_t>(value);
  }
  Bytes opaque(std::size_t length_size) { return bytes(number(length_size)); }
  FieldReader vector(std::size_t length_size) { return {opaque(length_size), malformed_}; }
  // A vector that is all that is left.
  FieldReader last_vector(std::size_t length_size) {
    const FieldReader inner = vector(length_size);
    require_end();
    return inner;
  }

 private:
  Bytes rest_;
  bool& malformed_;
};

void add_code(FieldReader& list, Ja4Fields::Codes& codes) {
  const std::uint16_t code = list.number(2);
  list.require(!codes.full());
  if (!codes.full()) codes.push_back(code);
}

void read_codes(FieldReader list, Ja4Fields::Codes& codes) {
  codes.clear();
  while (list.has_more()) add_code(list, codes);
}

// RFC 6066 3. There is one type of name, and at most one name of a type.
std::string_view read_server_name(FieldReader list) {
  list.require(list.number(1) == 0);
  std::string_view name = as_text(list.opaque(2));
  list.require_end();
  const bool has_empty_label = name.starts_with('.') || contains(name, "..");
  if (name.ends_with('.')) name.remove_suffix(1);
  list.require(is_word(name, "-._") && !has_empty_label && name.size() <= HelloView::kLongestName);
  return name;
}

// RFC 7301 3.1. Neither the list nor a name may be empty.
void for_each_protocol(FieldReader list, auto visit) {
  list.require(list.has_more());
  while (list.has_more()) {
    const std::string_view name = as_text(list.opaque(1));
    list.require(!name.empty());
    visit(name);
  }
}

void read_extensions(FieldReader list, HelloView& hello, Ja4Fields& fields, auto take_protocol) {
  while (list.has_more()) {
    add_code(list, fields.extensions);
    const std::uint16_t type = fields.extensions.end()[-1];
    FieldReader data = list.vector(2);
    // Of two names or two lists, the origin might take the other one.
    if (type == kServerNameExtension) {
      list.require(hello.server_name.empty());
      hello.server_name = read_server_name(data.last_vector(2));
    } else if (type == kAlpnExtension) {
      list.require(fields.first_protocol.empty());
      for_each_protocol(data.last_vector(2), [&](std::string_view name) {
        if (fields.first_protocol.empty()) fields.first_protocol = name;
        take_protocol(name);
      });
    } else if (type == kSignatureAlgorithmsExtension) {
      read_codes(data.last_vector(2), fields.signature_algorithms);
    } else if (type == kSupportedVersionsExtension) {
      read_codes(data.last_vector(1), fields.supported_versions);
    }
  }
}

// Moves the records' shares of the message to the front of the stream, and cuts the stream off behind them.
HelloExtent join_records(std::span<std::uint8_t>& stream) {
  std::size_t size = 0;
  const HelloExtent extent = for_each_fragment(stream, [&](Bytes fragment) {
    std::memmove(&stream[size], fragment.data(), fragment.size());
    size += fragment.size();
  });
  stream = stream.first(size);
  return extent;
}

std::optional<HelloView> read_hello(std::span<std::uint8_t> stream, auto take_protocol) {
  if (join_records(stream) != HelloExtent::whole) return std::nullopt;
  bool malformed = false;
  FieldReader body{stream.subspan(kMessageHeaderSize), malformed};
  HelloView hello;
  Ja4Fields fields;
  fields.legacy_version = body.number(2);
  body.bytes(kRandomSize);
  body.require(body.opaque(1).size() <= kLongestSessionId);
  read_codes(body.vector(2), fields.ciphers);
  const Bytes compression_methods = body.opaque(1);
  body.require(!fields.ciphers.empty() && !compression_methods.empty());
  // Before TLS 1.3 the list may be left out.
  if (body.has_more()) read_extensions(body.last_vector(2), hello, fields, take_protocol);
  if (malformed) return std::nullopt;
  hello.ja4 = ja4_of(fields);
  return hello;
}

}  // namespace

std::optional<HelloView> HelloView::read(std::span<std::uint8_t> stream) {
  return read_hello(stream, [](std::string_view) {});
}

std::optional<ClientHello> ClientHello::read(Bytes stream) {
  std::vector<std::uint8_t> copy{stream.begin(), stream.end()};
  std::vector<std::string> protocols;
  const std::optional<HelloView> view =
      read_hello(copy, [&](std::string_view name) { protocols.emplace_back(name); });
  if (!view) return std::nullopt;
  return ClientHello{lower_case(view->server_name), std::move(protocols), std::string{view->ja4.text()}};
}

std::string_view server_name_in(std::span<std::uint8_t> stream) {
  join_records(stream);
  bool has_ended = false;
  FieldReader message{stream, has_ended};
  message.bytes(kMessageHeaderSize + 2 + kRandomSize);
  for (const std::size_t length_size : {1, 2, 1}) message.opaque(length_size);
  message.number(2);

  std::string_view name;
  while (message.has_more()) {
    const std::uint16_t type = message.number(2);
    FieldReader data = message.vector(2);
    if (type != kServerNameExtension || has_ended) continue;
    FieldReader list = data.last_vector(2);
    list.require(list.number(1) == 0 && name.empty());
    name = as_text(list.opaque(2));
    list.require_end();
    if (has_ended) return {};
  }
  return name;
}

bool begins_client_hello(Bytes stream) {
  return !stream.empty() &&
         is_partial_client_hello(stream.first(std::min(stream.size(), kTlsHeaderSize + 1)));
}

bool is_partial_client_hello(Bytes stream) {
  return for_each_fragment(stream, [](Bytes) {}) == HelloExtent::partial;
}

}  // namespace seawall::net
