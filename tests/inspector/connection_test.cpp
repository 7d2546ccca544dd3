#include "inspector/connection.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>

#include "inspector/http2_frames.hpp"
#include "inspector/key_pair.hpp"
#include "inspector/sockets.hpp"
#include "support/certificates.hpp"

namespace seawall::test {
namespace {

using namespace std::chrono_literals;

class LoopbackListener {
 public:
  LoopbackListener() {
    socklen_t size = sizeof address_;
    EXPECT_TRUE(bind(socket_.get(), any_address(), size) == 0 && listen(socket_.get(), 1) == 0 &&
                getsockname(socket_.get(), any_address(), &size) == 0);
  }

  std::uint16_t port() const { return ntohs(address_.sin_port); }
  // The end that connects, and the one that is accepted. Neither blocks.
  std::array<Descriptor, 2> connect_to() {
    Descriptor client{socket(AF_INET, SOCK_STREAM, 0)};
    EXPECT_EQ(connect(client.get(), any_address(), sizeof address_), 0);
    fcntl(client.get(), F_SETFL, O_NONBLOCK);
    return {std::move(client), Descriptor{accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK)}};
  }

 private:
  sockaddr* any_address() { return reinterpret_cast<sockaddr*>(&address_); }

  Descriptor socket_{socket(AF_INET, SOCK_STREAM, 0)};
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
};

// A connection and its client on loopback. Every request is refused, and the clock stands still until it is
// moved.
class InspectedConnection : public testing::Test {
 protected:
  static constexpr engine::InspectorMemory::Shape kShape{};

  void open(std::string_view protocol) {
    const ScratchDirectory directory;
    const auto open_pem = [](const std::filesystem::path& path) {
      return Descriptor{::open(path.c_str(), O_RDONLY)};
    };
    const Descriptor chain = open_pem(make_certificate(directory, "site", "site.test"));
    const Descriptor key = open_pem(directory.path() / "site.key");
    auto offered = std::make_unique<inspector::OfferedConnection>();
    offered->terms.protocol = protocol;
    offered->terms.certificates = std::make_shared<inspector::ServiceCertificates>(
        std::vector{std::make_shared<const inspector::KeyPair>(inspector::PemFile{chain.get()},
                                                               inspector::PemFile{key.get()})});
    auto [client, server] = LoopbackListener{}.connect_to();
    const int on = 1;
    for (const Descriptor* end : {&client, &server})
      setsockopt(end->get(), SOL_TCP, TCP_NODELAY, &on, sizeof on);
    socket_ = std::move(client);
    SSL_set_fd(client_.get(), socket_.get());
    connection_.emplace(state_, std::move(offered), std::move(server));
    run_until([&] { return SSL_connect(client_.get()) == 1; });
  }

  void run_until(const std::function<bool()>& is_done) {
    for (const Instant deadline = Clock::now() + 20s; !is_done();) {
      ASSERT_LT(Clock::now(), deadline);
      epoll_event event{};
      if (epoll_wait(state_.epoll.get(), &event, 1, 1) == 1)
        connection_->on_events(inspector::Watched::Kind::client, event.events);
      while (connection_->advance()) {
      }
    }
  }

  void send(std::string_view bytes) {
    ASSERT_EQ(SSL_write(client_.get(), bytes.data(), static_cast<int>(bytes.size())), bytes.size());
  }

  // Takes what has come, and returns why there is no more.
  int receive() {
    std::array<char, 16'384> buffer;
    int size = 0;
    while ((size = SSL_read(client_.get(), buffer.data(), buffer.size())) > 0)
      received_.append(buffer.data(), static_cast<std::size_t>(size));
    return SSL_get_error(client_.get(), size);
  }

  void refuse(std::string_view request, std::size_t body_size) {
    send(request);
    run_until([&] { return connection_->undecided == 1; });
    connection_->undecided = 0;
    connection_->decide({.id = {0, 1}, .kind = engine::RequestVerdict::Kind::respond},
                        std::make_shared<inspector::Page>("HTTP/1.1 429 Too Many Requests\r\n\r\n" +
                                                          std::string(body_size, '.')));
  }

  // Sends the frames, and waits for all that they lead to.
  void exchange(const std::string& frames) {
    received_.clear();
    for (const std::string_view mark : {"first...", "second.."}) {
      send((mark == "first..." ? frames : "") + http2_frame(NGHTTP2_PING, 0, 0, mark));
      run_until([&] { return receive() == SSL_ERROR_WANT_READ && contains(received_, mark); });
    }
  }

  void begin_download() {
    open(inspector::kHttp2);
    refuse(client_preface() + http2_frame(NGHTTP2_HEADERS, kWholeMessage, 1, request_block()), 1'000'000);
    run_until(
        [&] { return receive() == SSL_ERROR_WANT_READ && received_.size() > NGHTTP2_INITIAL_WINDOW_SIZE; });
    connection_->survey();
  }

  // The response comes before the body, and the connection is closed behind it.
  void refuse_upload() {
    open(inspector::kHttp1);
    refuse("POST / HTTP/1.1\r\nHost: site.test\r\nContent-Length: 100000000\r\n\r\n", 4);
    send("unread");
    run_until([&] { return receive() == SSL_ERROR_ZERO_RETURN; });
    EXPECT_TRUE(received_.starts_with("HTTP/1.1 429") && received_.ends_with("....")) << received_;
    run_until([&] { return tcp_state() == TCP_CLOSE_WAIT; });
  }

  void upload_more() {
    send("more");
    run_until([&] { return inspector::unacknowledged_bytes(socket_) == 0; });
    connection_->advance();
  }

  inspector::Survey survey_after(Duration time) {
    state_.now += time;
    return connection_->survey();
  }

  int tcp_state() const {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(socket_.get(), SOL_TCP, TCP_INFO, &info, &size);
    return info.tcpi_state;
  }

  struct alignas(kCacheLine) Line {
    std::array<std::byte, kCacheLine> bytes{};
  };
  std::vector<Line> lines_{engine::InspectorMemory::bytes_for(kShape) / kCacheLine};
  const engine::InspectorMemory memory_{kShape, std::as_writable_bytes(std::span{lines_})};
  const inspector::TlsContexts contexts_;
  inspector::ThreadState state_{contexts_, memory_.stats(0), {memory_, 0, Descriptor{}}};
  std::optional<inspector::Connection> connection_;
  Descriptor socket_;
  const Handle<SSL_CTX, SSL_CTX_free> client_context_{SSL_CTX_new(TLS_client_method())};
  const inspector::TlsConnection client_{SSL_new(client_context_.get())};
  std::string received_;
};

TEST_F(InspectedConnection, AnswersToPingsAreNoProgressOfAStalledReader) {
  begin_download();
  std::string pings;
  for (int count = 0; count < 300; ++count) pings += http2_frame(NGHTTP2_PING, 0, 0, "12345678");
  exchange(pings);
  EXPECT_FALSE(survey_after(9s).stalled);
  exchange(pings);
  EXPECT_TRUE(survey_after(1s).stalled);
}

TEST_F(InspectedConnection, AReaderIsStalledUnlessItTakesFourKibibytesInTenSeconds) {
  begin_download();
  const auto take = [&](std::uint32_t bytes) {
    exchange(http2_frame(NGHTTP2_WINDOW_UPDATE, 0, 0, four_bytes(bytes)) +
             http2_frame(NGHTTP2_WINDOW_UPDATE, 0, 1, four_bytes(bytes)));
  };
  take(4096);
  EXPECT_FALSE(survey_after(10s).stalled);
  take(4095);
  EXPECT_TRUE(survey_after(10s).stalled);
  take(1);
  EXPECT_FALSE(survey_after(1s).stalled);
}

TEST_F(InspectedConnection, ItLingersForAMinuteWhileTheClientGoesOnSending) {
  refuse_upload();
  for (int second = 0; second < 60; second += 4) {
    upload_more();
    survey_after(4s);
    ASSERT_FALSE(connection_->is_finished()) << second;
  }
  upload_more();
  survey_after(4s);
  EXPECT_TRUE(connection_->is_finished());
}

TEST_F(InspectedConnection, ItLingersForFiveSecondsOfSilence) {
  refuse_upload();
  upload_more();
  survey_after(1s);
  survey_after(4s);
  EXPECT_FALSE(connection_->is_finished());
  survey_after(1s);
  EXPECT_TRUE(connection_->is_finished());
}

TEST_F(InspectedConnection, ItLingersNoLongerThanTheClient) {
  refuse_upload();
  shutdown(socket_.get(), SHUT_WR);
  run_until([&] { return connection_->is_finished(); });
}

TEST_F(InspectedConnection, AnEndThatComesWithTheLastBytesIsNoticed) {
  open(inspector::kHttp2);
  send(client_preface());
  shutdown(socket_.get(), SHUT_WR);
  run_until([&] { return connection_->is_finished(); });
}

TEST_F(InspectedConnection, AClientThatAsksNothingGetsItsTicket) {
  open(inspector::kHttp1);
  run_until([&] {
    return receive() == SSL_ERROR_WANT_READ && SSL_SESSION_is_resumable(SSL_get_session(client_.get())) == 1;
  });
}

// Without the group, clients would fall back to P-256 unnoticed.
TEST_F(InspectedConnection, Tls13HasX25519) {
  SSL_set1_groups_list(client_.get(), "X25519:P-256");
  open(inspector::kHttp1);
  EXPECT_EQ(SSL_version(client_.get()), TLS1_3_VERSION);
  EXPECT_EQ(SSL_get_negotiated_group(client_.get()), NID_X25519);
}

TEST_F(InspectedConnection, Tls12HasX25519) {
  SSL_set1_groups_list(client_.get(), "X25519:P-256");
  SSL_set_max_proto_version(client_.get(), TLS1_2_VERSION);
  open(inspector::kHttp1);
  EXPECT_EQ(SSL_get_negotiated_group(client_.get()), NID_X25519);
}

TEST(OriginSocket, FindsOutWithinAMinuteThatTheOriginsHostIsGone) {
  const Descriptor trial{socket(AF_INET, SOCK_STREAM, 0)};
  if (const int on = 1; setsockopt(trial.get(), SOL_IP, IP_TRANSPARENT, &on, sizeof on) != 0)
    GTEST_SKIP() << "a transparent socket takes CAP_NET_RAW";
  const LoopbackListener origin;
  const Address loopback = Address::v4(INADDR_LOOPBACK);
  const Descriptor leg = inspector::connect_as_client({loopback, loopback, 0, origin.port()});
  const auto option = [&](int level, int name) {
    int value = 0;
    socklen_t size = sizeof value;
    EXPECT_EQ(getsockopt(leg.get(), level, name, &value, &size), 0);
    return value;
  };
  EXPECT_EQ(option(SOL_SOCKET, SO_KEEPALIVE), 1);
  EXPECT_LT(option(SOL_TCP, TCP_KEEPIDLE) + option(SOL_TCP, TCP_KEEPINTVL) * option(SOL_TCP, TCP_KEEPCNT),
            60);
}

}  // namespace
}  // namespace seawall::test
