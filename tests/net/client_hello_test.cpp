#include "net/client_hello.hpp"

#include <gmock/gmock.h>
#include <openssl/ssl.h>

#include "base/handle.hpp"
#include "support/client_hellos.hpp"
#include "support/dice.hpp"

namespace seawall::test {
namespace {

using namespace hellos;
using net::ClientHello;
using testing::ElementsAre;
using testing::EndsWith;
using testing::StartsWith;

std::optional<ClientHello> read_body(const std::string& body) {
  return ClientHello::read(as_bytes(handshake_record(hello_message(body))));
}

std::optional<ClientHello> read_with(const std::string& extensions) {
  return read_body(hello_body(extensions));
}

TEST(ClientHelloReader, ReadsWhatOpenSslSends) {
  for (const auto& [version, label] : {std::pair{TLS1_2_VERSION, "t12d"}, {TLS1_3_VERSION, "t13d"}}) {
    const Handle<SSL_CTX, SSL_CTX_free> context{SSL_CTX_new(TLS_client_method())};
    const Handle<SSL, SSL_free> client{SSL_new(context.get())};
    SSL_set_bio(client.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_max_proto_version(client.get(), version);
    SSL_set_tlsext_host_name(client.get(), "WWW.Site.test.");
    SSL_set_alpn_protos(client.get(), as_bytes("\x02h2\x08http/1.1").data(), 12);
    SSL_connect(client.get());
    std::string sent(BIO_ctrl_pending(SSL_get_wbio(client.get())), '\0');
    BIO_read(SSL_get_wbio(client.get()), sent.data(), static_cast<int>(sent.size()));

    const ClientHello hello = ClientHello::read(as_bytes(sent)).value();
    EXPECT_EQ(hello.server_name, "www.site.test");
    EXPECT_THAT(hello.protocols, ElementsAre("h2", "http/1.1"));
    EXPECT_THAT(hello.ja4, StartsWith(label));
  }
}

TEST(ClientHelloReader, Ja4IsThatOfTheSpecification) {
  EXPECT_EQ(read_body(browser_body()).value().ja4, kBrowserJa4);

  std::string unsigned_list = extension(43, vector8(codes({0x0304}))) + extension(13, vector16(""));
  for (const std::size_t type : {0x1b, 0x33, 0x4469, 0x17, 0x2d, 0x05, 0x23, 0x12, 0xff01, 0x0b, 0x0a, 0x15})
    unsigned_list += extension(type);
  EXPECT_THAT(read_with(unsigned_list).value().ja4, EndsWith("_6d807ffa2a79"));
  EXPECT_EQ(read_body(hello_body("", codes({0x0a0a}))).value().ja4, "t12i000000_000000000000_000000000000");
}

TEST(ClientHelloReader, Ja4HasTwoCharactersForAnyProtocolOrCount) {
  for (const auto& [name, label] : {std::pair{"q", "qq"},
                                    {"http/1.1", "h1"},
                                    {"\xab", "ab"},
                                    {"0\xab", "3b"},
                                    {"\xab\xcd", "ad"},
                                    {"01\xab\xcd", "3d"},
                                    {"0\xab\xcd"
                                     "1",
                                     "01"}})
    EXPECT_THAT(read_with(alpn_extension(name)).value().ja4,
                StartsWith(std::string{"t12i0101"} + label + '_'));

  std::string extensions;
  for (std::size_t type = 100; type < 220; ++type) extensions += extension(type);
  EXPECT_THAT(read_body(hello_body(extensions, std::string(240, 'c'))).value().ja4,
              StartsWith("t12i999900_"));
}

TEST(ClientHelloReader, AListHasABoundedLength) {
  EXPECT_TRUE(read_body(hello_body("", std::string(2 * net::Ja4Fields::kMostCodes, 'c'))));
  EXPECT_FALSE(read_body(hello_body("", std::string(2 * net::Ja4Fields::kMostCodes + 2, 'c'))));
  std::string extensions;
  for (std::size_t type = 0; type <= net::Ja4Fields::kMostCodes; ++type) extensions += extension(100 + type);
  EXPECT_FALSE(read_with(extensions));
}

TEST(Ja4, IsReadOnlyInItsOwnForm) {
  EXPECT_EQ(net::Ja4::parse("t13d1516h2_8DAAF6152771_e5627efa2ab1").value().text(), kBrowserJa4);
  EXPECT_EQ(net::Ja4{}.text(), "");
  for (const char* text : {"", "t13d1516h2_8daaf6152771", "x13d1516h2_8daaf6152771_e5627efa2ab1",
                           "t13d1516h2-8daaf6152771-e5627efa2ab1", "t13d1516h2_8daaf615277g_e5627efa2ab1",
                           "t13dxx16h2_8daaf6152771_e5627efa2ab1", "98487aa16281980e7d1120d399efb6a4"})
    EXPECT_FALSE(net::Ja4::parse(text)) << text;
}

TEST(ClientHelloReader, WhatAnOriginMightReadDifferentlyIsMalformed) {
  const std::string name = '\0' + vector16("a.test");
  for (const std::string& extensions :
       {name_extension("a.test") + name_extension("b.test"), alpn_extension("h2") + alpn_extension("h2"),
        extension(0, vector16(name + name)), extension(0, vector16(name) + 'x'), extension(0),
        extension(0, vector16('\1' + vector16("a.test"))), alpn_extension(""), extension(16, vector16("")),
        extension(43, vector8("odd")), extension(7) + 'x'}) {
    EXPECT_FALSE(read_with(extensions)) << testing::PrintToString(extensions);
  }
  EXPECT_FALSE(read_body(browser_body() + 'x'));
  EXPECT_FALSE(read_body(hello_body("", "")));
}

TEST(ClientHelloReader, ANameIsAHostName) {
  using namespace std::string_literals;
  EXPECT_EQ(read_with(name_extension("_A-1.xn--b.test.")).value().server_name, "_a-1.xn--b.test");
  for (const std::string& name : {""s, "."s, ".a"s, "a.."s, "a..b"s, "a.test\0b"s, "a b"s, "*.test"s,
                                  "a:443"s, "a/b"s, "\xc3\xa4"s, std::string(254, 'a')}) {
    EXPECT_FALSE(read_with(name_extension(name))) << name;
  }
}

TEST(ClientHelloReader, NothingIsAwaitedOfWhatCannotBecomeAHello) {
  const std::string message = hello_message(browser_body());
  for (const std::string& stream :
       {std::string{"G"}, std::string{"\x16\x02"}, handshake_record(""), handshake_record("\x02"),
        std::string{"\x16\x03\x01\x40\x01"}, handshake_record("\x01\x03\x01\x01"),
        handshake_record(message.substr(0, 9)) + '\x17', handshake_record(message + 'x')}) {
    EXPECT_FALSE(net::is_partial_client_hello(as_bytes(stream))) << testing::PrintToString(stream);
    EXPECT_FALSE(ClientHello::read(as_bytes(stream)));
  }
}

TEST(ClientHelloReader, HoweverRecordsCutAHelloItIsPartialUntilItsLastByte) {
  const std::string message = hello_message(browser_body());
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    SeededDice dice{seed};
    std::string stream;
    for (std::size_t at = 0, size = 0; at < message.size(); at += size) {
      size = 1 + dice.below(1 + seed * seed / 20);
      stream += handshake_record(message.substr(at, size));
    }
    for (std::size_t size = 0; size < stream.size(); size += 1 + dice.below(5)) {
      ASSERT_TRUE(net::is_partial_client_hello(as_bytes(stream).first(size))) << seed << ' ' << size;
      ASSERT_FALSE(ClientHello::read(as_bytes(stream).first(size)));
    }
    for (const std::string& whole : {stream, stream + "\x17\x03\x03 early data"}) {
      ASSERT_FALSE(net::is_partial_client_hello(as_bytes(whole)));
      ASSERT_EQ(ClientHello::read(as_bytes(whole)).value().ja4, kBrowserJa4);
    }
  }
}

TEST(ClientHelloReader, ABodyThatIsCutShortIsMalformedUnlessOnlyTheExtensionsAreMissing) {
  const std::string body = browser_body();
  std::size_t readable = 0;
  for (std::size_t size = 0; size < body.size(); ++size) readable += read_body(body.substr(0, size)) ? 1 : 0;
  EXPECT_EQ(readable, 1);
}

}  // namespace
}  // namespace seawall::test
