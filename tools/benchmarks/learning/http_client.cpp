#include "http_client.hpp"

#include <utility>

namespace seawall::bench {

Stack Stack::random(Dice& dice) {
  static const std::array<Stack, 4> systems{{
      {64, 64'240, {.mss = 1460, .window_scale = 7, .sack_permitted = true}},
      {128, 64'240, {.mss = 1460, .window_scale = 8, .sack_permitted = true}},
      {64, 65'535, {.mss = 1460, .window_scale = 6, .sack_permitted = true}},
      {64, 65'535, {.mss = 1400, .window_scale = 9, .sack_permitted = true}},
  }};
  Stack stack = dice.one_of(systems);
  stack.ttl = static_cast<std::uint8_t>(stack.ttl - dice.between(5, 22));
  stack.round_trip = dice.around(Seconds{0.03});
  return stack;
}

void HttpClient::request(std::string head, Done done) {
  head_ = std::move(head);
  done_ = std::move(done);
  is_delivered_ = false;
  ++requests_;
  if (state_ == State::closed) {
    flow_.client_port = static_cast<std::uint16_t>(network_.dice.between(32'768, 60'999));
    next_ = net::Seq{network_.dice.bits()};
    state_ = State::connecting;
    network_.listen(flow_, stack_.round_trip,
                    [self = shared_from_this()](const Heard& heard) { self->hear(heard); });
  }
  transmit(0);
}

void HttpClient::close(std::uint8_t flag) {
  if (state_ == State::open && flag != 0) send(flag | net::kAck);
  if (std::exchange(state_, State::closed) != State::closed) network_.forget(flow_);
}

void HttpClient::transmit(unsigned attempt) {
  if (attempt == 8) return finish(0);
  if (state_ == State::connecting) {
    network_.send(flow_, net::Toward::origin, {next_ - 1U, {}, net::kSyn, stack_.window, stack_.options},
                  stack_.ttl);
  } else if (!is_delivered_) {
    send(net::kAck | net::kPsh, head_);
  }
  network_.after(Seconds{1}, [self = shared_from_this(), request = requests_, attempt] {
    if (self->is_busy() && self->requests_ == request) self->transmit(attempt + 1);
  });
}

void HttpClient::send(std::uint8_t flags, std::string_view payload) {
  network_.send(flow_, net::Toward::origin, {next_, acknowledged_, flags, 502, {}, as_bytes(payload)},
                stack_.ttl);
}

void HttpClient::hear(const Heard& heard) {
  if ((heard.flags & net::kRst) != 0) {
    close(0);
    if (is_busy()) finish(0);
  } else if (state_ == State::connecting && (heard.flags & net::kSyn) != 0) {
    state_ = State::open;
    acknowledged_ = heard.end;
    send(net::kAck);
    send(net::kAck | net::kPsh, head_);
  } else if (state_ == State::open && is_busy() && heard.ack.after(next_)) {
    is_delivered_ = true;
    if (heard.status == 0) return;
    next_ += static_cast<std::uint32_t>(head_.size());
    acknowledged_ = heard.end;
    send(net::kAck);
    finish(heard.status);
  }
}

void HttpClient::finish(int status) {
  if (status != 200 && status != 500) close(net::kRst);
  std::exchange(done_, nullptr)(status);
}

}  // namespace seawall::bench
