#include "inspector/origin_tally.hpp"

#include <gmock/gmock.h>

#include "inspector/http1_relay.hpp"
#include "inspector/http2_peer.hpp"

namespace seawall::test {
namespace {

using inspector::OriginTally;

constexpr auto kTicksUntilSlow = engine::OriginHealth::kSlowAfter / OriginTally::kTick + 1;

// Served, failed, prompt and slow.
using Answers = std::array<std::uint32_t, 4>;

Answers answers_in(OriginTally& tally, std::int64_t ticks = 1) {
  Answers sum{};
  for (; ticks > 0; --ticks) {
    const engine::OriginAnswers more = tally.next_tick();
    sum = {sum[0] + more.served, sum[1] + more.failed, sum[2] + more.prompt, sum[3] + more.slow};
  }
  return sum;
}

TEST(OriginTally, OverHttp1CountsEachAnswerOnceAndNoUploadAsSlow) {
  OriginTally tally;
  const config::SlowLimits limits;
  RecordingOwner owner;
  inspector::Http1Relay relay{owner, limits};
  relay.count_answers_in(tally);
  const auto ask = [&](std::string_view head) {
    relay.from_client(head);
    owner.answer(relay, kForward);
  };
  ask("GET / HTTP/1.1\r\n\r\n");
  EXPECT_EQ(answers_in(tally, kTicksUntilSlow - 1), Answers{});
  relay.from_origin("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 20");
  relay.from_origin("0 OK\r\nContent-Length: 1\r\n\r\n");
  EXPECT_EQ(answers_in(tally, 100), (Answers{1, 0, 1, 0}));
  relay.from_origin("a");

  ask("POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\n");
  EXPECT_EQ(answers_in(tally, 100), Answers{});
  relay.from_client("a");
  EXPECT_EQ(answers_in(tally, kTicksUntilSlow), (Answers{0, 0, 0, 1}));
  relay.from_origin("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n");
  EXPECT_EQ(answers_in(tally, 100), (Answers{0, 1, 0, 0}));

  ask("GET / HTTP/1.1\r\n\r\n");
  relay.origin_failed(engine::OriginFailure::unreachable);
  EXPECT_EQ(answers_in(tally, 100), (Answers{0, 1, 0, 0}));
}

TEST(OriginTally, OverHttp2CountsNeitherWhatIsRefusedNorWhatTheClientGivesUp) {
  OriginTally tally;
  {
    Http2Path path;
    path.relay.count_answers_in(tally);
    for (int request = 0; request < 4; ++request) path.client.request(request_fields());
    path.client.request(request_fields("POST"), true);
    path.decide_all();
    path.client.request(request_fields());
    path.decide_all(kRespond);
    path.origin.respond(1, kOkFields, true);
    path.origin.respond(3, ":status: 500\n");
    path.client.reset(5);
    path.settle();
    EXPECT_EQ(answers_in(tally, 100), (Answers{1, 1, 1, 1}));
    path.origin.respond(7, kOkFields);
    path.client.finish(9, "a");
    path.settle();
  }
  EXPECT_EQ(answers_in(tally, 100), (Answers{1, 0, 0, 0}));
}

TEST(OriginTally, OverHttp2EachRequestFailsWithTheConnection) {
  OriginTally tally;
  Http2Path path;
  path.relay.count_answers_in(tally);
  path.reaches_origin = false;
  for (int request = 0; request < 2; ++request) path.client.request(request_fields());
  path.decide_all();
  path.relay.origin_failed(engine::OriginFailure::unreachable);
  EXPECT_EQ(answers_in(tally, 100), (Answers{0, 2, 0, 0}));
}

}  // namespace
}  // namespace seawall::test
