#pragma once

#include <string>
#include <string_view>

// Well-formed ClientHellos, and their parts.
namespace seawall::test::hellos {

inline std::string codes(std::initializer_list<std::size_t> values) {
  std::string bytes;
  for (const std::size_t value : values) bytes += {static_cast<char>(value >> 8), static_cast<char>(value)};
  return bytes;
}

inline std::string vector8(const std::string& bytes) {
  return static_cast<char>(bytes.size()) + bytes;
}

inline std::string vector16(const std::string& bytes) {
  return codes({bytes.size()}) + bytes;
}

inline std::string extension(std::size_t type, const std::string& data = "") {
  return codes({type}) + vector16(data);
}

inline std::string name_extension(const std::string& name) {
  return extension(0, vector16('\0' + vector16(name)));
}

inline std::string alpn_extension(const std::string& first) {
  return extension(16, vector16(vector8(first) + vector8("http/1.1")));
}

inline std::string hello_body(const std::string& extensions, const std::string& ciphers = codes({0x1301})) {
  return codes({0x0303}) + std::string(32, 'r') + vector8("id") + vector16(ciphers) + vector8({'\0'}) +
         (extensions.empty() ? "" : vector16(extensions));
}

inline std::string hello_message(const std::string& body) {
  return codes({0x0100}) + vector16(body);
}

inline std::string handshake_record(const std::string& fragment) {
  return "\x16\x03\x01" + vector16(fragment);
}

// The example of FoxIO's specification, with GREASE in every list.
inline std::string browser_body() {
  std::string extensions = extension(0x3a3a) + extension(0x1b) + name_extension("www.site.test") +
                           alpn_extension("h2") + extension(43, vector8(codes({0xfafa, 0x0303, 0x0304})));
  extensions +=
      extension(13, vector16(codes({0x0a0a, 0x403, 0x804, 0x401, 0x503, 0x805, 0x501, 0x806, 0x601})));
  for (const std::size_t type : {0x33, 0x4469, 0x17, 0x2d, 0x05, 0x23, 0x12, 0xff01, 0x0b, 0x0a, 0x15})
    extensions += extension(type, "data");
  return hello_body(extensions, codes({0x1a1a, 0x1301, 0x1302, 0x1303, 0xc02b, 0xc02f, 0xc02c, 0xc030, 0xcca9,
                                       0xcca8, 0xc013, 0xc014, 0x9c, 0x9d, 0x2f, 0x35}));
}

inline constexpr std::string_view kBrowserJa4 = "t13d1516h2_8daaf6152771_e5627efa2ab1";

inline std::string browser_hello() {
  return handshake_record(hello_message(browser_body()));
}

// Another client's.
inline std::string tool_hello(const std::string& name = "www.site.test") {
  return handshake_record(hello_message(hello_body(name_extension(name))));
}

inline constexpr std::string_view kToolJa4 = "t12d010100_0f2cb44170f4_000000000000";

}  // namespace seawall::test::hellos
