#include "seawall/traffic/origin.hpp"

#include "profiles.hpp"
#include "seawall/base/hash.hpp"
#include "seawall/wire/frame_writer.hpp"

namespace seawall::traffic {

void answer_as_origin(Bytes frame, const Send& send) {
  constexpr std::string_view kResponse =
      "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 3\r\n\r\nok\n";
  wire::Packet packet;
  packet.parse(frame);
  if (packet.kind != wire::Kind::tcp || packet.has(wire::kRst) || packet.end_seq() == packet.seq()) return;

  wire::Segment reply{.seq = packet.ack(), .ack = packet.end_seq(), .flags = wire::kAck, .window = kWindow};
  if (packet.is_syn()) {
    reply.seq =
        wire::Seq{static_cast<std::uint32_t>(siphash({}, std::array{std::uint64_t{packet.seq().value()}}))};
    reply.flags |= wire::kSyn;
    reply.options.mss = kMss;
  } else if (packet.has(wire::kFin)) {
    reply.flags |= wire::kFin;
  } else {
    reply.flags |= wire::kPsh;
    reply.payload = as_bytes(kResponse);
  }
  std::array<std::uint8_t, wire::kMaxHeadersSize + kResponse.size()> out;
  send({out.data(),
        write_tcp(out, packet.link(), packet.flow(wire::Toward::origin), wire::Toward::client, reply)});
}

}  // namespace seawall::traffic
