// The life of the relay's streams, from a request's head to the close of both ends.

#include "inspector/http2_relay.hpp"

#include "slowpath/pages.hpp"

namespace seawall::inspector {
namespace {

using StreamAtOrigin = Http2Stream::Origin;

// Of frames that have no flow control. A client that does not read its answers is not read either.
constexpr std::size_t kMostUnsentFrames = 512 * 1024;

constexpr Duration kResetDelay = std::chrono::milliseconds{500};

static_assert(Http2Leg::kLongestBlock <= engine::InspectedRequest::kLongestHead);

http::RequestHead head_of(const Http2Stream& stream) {
  return http::RequestHead::of_fields(stream.head.lines());
}

}  // namespace

Http2Relay::Http2Relay(Owner& owner, const config::SlowLimits& limits, bool trusted)
    : Relay(owner, limits), guard_(trusted), idle_deadline_(after(limits.header_timeout)) {
  client_.leg = open_leg(Peer::client, {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostStreams});
}

std::unique_ptr<Http2Leg> Http2Relay::open_leg(Peer peer, nghttp2_settings_entry setting) {
  Http2Leg::Listener& listener = *this;
  return std::make_unique<Http2Leg>(peer, listener, setting);
}

bool Http2Relay::wants_client_input() const {
  return state_ == State::open && client_.leg->writer().size() < kMostUnsentFrames &&
         (!origin_.leg || origin_.leg->writer().size() < kMostUnsentFrames);
}

void Http2Relay::from_client(std::string_view bytes) {
  while (!bytes.empty() && state_ == State::open) {
    const std::string_view part = bytes.substr(0, Http2Guard::kLongestRead);
    bytes.remove_prefix(part.size());
    if (const std::optional<Reason> broken = guard_.read(part, owner_.now())) return abort(*broken);
    const std::uint32_t error = client_.leg->read(part);
    if (error == NGHTTP2_ENHANCE_YOUR_CALM) return abort(Reason::field_flood);
    if (error == NGHTTP2_NO_ERROR || state_ != State::open) continue;
    owner_.report(Reason::unreadable_request);
    client_.leg->writer().go_away(client_.last_stream, error);
    state_ = State::closing;
  }
  const std::uint32_t unfinished = client_.leg->unfinished_head();
  if (std::exchange(unfinished_head_, unfinished) != unfinished)
    head_deadline_ = after(limits_.header_timeout);
}

void Http2Relay::from_origin(std::string_view bytes) {
  if (!origin_.leg || origin_.leg->read(bytes) == NGHTTP2_NO_ERROR) return;
  owner_.count(engine::OriginFailure::bad_response);
  leave_origin(engine::OriginFailure::bad_response);
}

void Http2Relay::write_to_client(std::string& out) {
  if (state_ == State::open) write_ready(Peer::client);
  out.swap(client_.leg->writer().output());
  if (state_ == State::open && is_draining_ && streams_.size() == 0) state_ = State::closing;
}

void Http2Relay::write_to_origin(std::string& out) {
  if (!origin_.leg) return;
  open_queued_streams();
  write_ready(Peer::origin);
  out.swap(origin_.leg->writer().output());
}

// Null if it has been closed there, which the peer may not have known when it sent its frame.
Http2Stream* Http2Relay::open_stream(Peer peer, std::uint32_t id) {
  Stream* stream = peer == Peer::client ? streams_.find(id) : at_origin_.find(id);
  return stream != nullptr && is_open_at(peer, *stream) && state_ == State::open ? stream : nullptr;
}

void Http2Relay::on_head(Peer from, std::uint32_t id, const Http2Leg::Head& head) {
  if (from == Peer::client && id > client_.last_stream) return begin_request(id, head);
  Stream* stream = open_stream(from, id);
  if (stream == nullptr) return;
  Http2Message& message = message_from(from, *stream);
  using enum FieldBlock::Kind;
  const FieldBlock::Kind kind = from == Peer::client ? request_trailers
                                : message.has_head   ? response_trailers
                                                     : response;
  if (message.has_ended || head.is_too_long || !head.block.is_well_formed(kind) ||
      (message.has_head && !head.ends_stream) || message.breaks_length(0, true)) {
    fail_stream(from, *stream, NGHTTP2_PROTOCOL_ERROR);
  } else if (!message.has_head) {
    begin_response(*stream, head);
  } else {
    message.has_ended = true;
    if (!head.block.empty()) message.trailers = std::make_unique<FieldBlock>(head.block);
    pass_on(from == Peer::client ? Peer::origin : Peer::client, *stream, {});
  }
  settle(*stream);
}

void Http2Relay::begin_request(std::uint32_t id, const Http2Leg::Head& head) {
  // After a GOAWAY the client sends it again on a new connection.
  if (is_draining_ || state_ != State::open)
    return expect_late_data(head.ends_stream ? 0 : Http2Leg::kFirstWindow);
  if (id % 2 == 0) return abort(Reason::unreadable_request);
  client_.last_stream = id;
  const bool is_readable = head.is_too_long || (head.block.is_well_formed(FieldBlock::Kind::request) &&
                                                !(head.ends_stream && head.block.content_length() > 0));
  if (!is_readable || open_at_client_ >= kMostStreams || streams_.size() >= 2 * std::size_t{kMostStreams}) {
    client_.leg->writer().reset(id, is_readable ? NGHTTP2_REFUSED_STREAM : NGHTTP2_PROTOCOL_ERROR);
    if (!head.ends_stream) expect_late_data(Http2Leg::kFirstWindow);
    return count_reset();
  }

  Stream& stream = streams_.add(id, StreamRecycler::make());
  stream.client_id = id;
  stream.head = head.block;
  stream.urgency = head.block.urgency();
  stream.is_too_long = head.is_too_long;
  stream.request.has_head = true;
  stream.request.length = head.block.content_length();
  stream.request.has_ended = head.ends_stream;
  stream.response.send_window = client_.leg->first_stream_window();
  if (!head.ends_stream) stream.deadline = after(limits_.body_timeout);
  ++open_at_client_;
  guard_.count_request();

  Reason refused_for = head.is_too_long ? Reason::head_too_large : Reason::within_limits;
  if (is_too_large(stream.request.length.value_or(0))) refused_for = Reason::body_too_large;
  owner_.ask(id, stream.head.lines(), refused_for);
}

void Http2Relay::decide(const engine::RequestVerdict& verdict, const std::shared_ptr<const Page>& page) {
  Stream* stream = open_stream(Peer::client, verdict.id.stream);
  if (stream != nullptr && stream->origin == StreamAtOrigin::undecided) {
    stream->origin = StreamAtOrigin::closed;
    if (verdict.kind == engine::RequestVerdict::Kind::reset) {
      reset_at_client(*stream, NGHTTP2_ENHANCE_YOUR_CALM);
    } else if (page) {
      respond(*stream, page);
    } else if (stream->is_too_long) {
      respond(*stream, slowpath::pages::head_too_large(head_of(*stream)));
    } else if (is_too_large(stream->request.received)) {
      refuse_body(*stream);
    } else {
      forward_request(*stream);
    }
    settle(*stream);
  }
  if (verdict.closes) drain();
}

void Http2Relay::forward_request(Stream& stream) {
  if (origin_failure_) {
    stream.wait.end(tally_, true);
    const std::string_view error = engine::kOriginFailureNames[static_cast<std::size_t>(*origin_failure_)];
    return respond(stream, slowpath::pages::bad_gateway(head_of(stream), error));
  }
  // The client sends it again on a new connection (RFC 9113 8.7).
  if (!origin_takes_streams_) return reset_at_client(stream, NGHTTP2_REFUSED_STREAM);
  if (!origin_.leg) {
    origin_.leg = open_leg(Peer::origin, {NGHTTP2_SETTINGS_ENABLE_PUSH, 0});
    owner_.need_origin();
  }
  stream.origin = StreamAtOrigin::queued;
  // Those that the client has cancelled meanwhile are still listed.
  if (queued_.size() >= 2 * std::size_t{kMostStreams})
    std::erase_if(queued_, [&](std::uint32_t id) { return streams_.find(id) == nullptr; });
  queued_.push_back(stream.client_id);
}

void Http2Relay::open_queued_streams() {
  auto next = queued_.begin();
  for (; next != queued_.end() && at_origin_.size() < origin_.leg->most_streams(); ++next) {
    Stream* stream = streams_.find(*next);
    if (stream == nullptr || stream->origin != StreamAtOrigin::queued) continue;
    Http2Message& request = stream->request;
    // It has no more streams than the client's, so its ids last as long.
    stream->origin_id = origin_.last_stream = origin_.last_stream == 0 ? 1 : origin_.last_stream + 2;
    stream->origin = StreamAtOrigin::open;
    at_origin_.add(stream->origin_id, stream);
    request.send_window = origin_.leg->first_stream_window();
    request.is_sent = request.has_ended && request.waiting().empty() && !request.trailers;
    if (naming_) stream->head = naming_->apply(stream->head);
    origin_.leg->writer().headers(stream->origin_id, stream->head, request.is_sent);
    mark_ready(Peer::origin, *stream);
  }
  queued_.erase(queued_.begin(), next);
}

void Http2Relay::begin_response(Stream& stream, const Http2Leg::Head& head) {
  const bool is_interim = head.block.lines().starts_with(":status: 1");
  if (is_interim && head.ends_stream) return fail_stream(Peer::origin, stream, NGHTTP2_PROTOCOL_ERROR);
  client_.leg->writer().headers(stream.client_id, head.block, head.ends_stream);
  if (is_interim) return;
  stream.wait.end(tally_, head.block.lines().starts_with(":status: 5"));
  stream.head = {};
  stream.response.has_head = true;
  stream.response.has_ended = stream.response.is_sent = head.ends_stream;
}

void Http2Relay::respond(Stream& stream, const std::shared_ptr<const Page>& page) {
  Http2Message& response = stream.response;
  stream.request.discard();
  if (!stream.request.has_ended) stream.answered_at = owner_.now();
  client_.leg->writer().headers(stream.client_id, page);
  response.has_head = response.has_ended = true;
  response.received = page->body().size();
  response.is_sent = page->body().empty();
  if (!response.is_sent) pass_on(Peer::client, stream, page->body());
}

void Http2Relay::respond(Stream& stream, http::Response response) {
  respond(stream, Page::of(std::move(response), head_of(stream), owner_.now()));
}

void Http2Relay::refuse_body(Stream& stream) {
  owner_.report(Reason::body_too_large);
  close_at_origin(stream, true);
  if (stream.response.has_head) return reset_at_client(stream, NGHTTP2_CANCEL);
  respond(stream, slowpath::pages::body_too_large(head_of(stream)));
}

void Http2Relay::on_reset(Peer from, std::uint32_t id, std::uint32_t error) {
  Stream* stream = open_stream(from, id);
  if (stream == nullptr) return;
  if (from == Peer::client) {
    if (!stream->response.is_sent) count_reset();
    close_at_client(*stream);
    close_at_origin(*stream, true);
  } else {
    // The client may have found something malformed that only the origin takes for that.
    if (error == NGHTTP2_PROTOCOL_ERROR) count_reset();
    close_at_origin(*stream, false);
    if (!stream->response.has_ended) reset_at_client(*stream, error);
  }
  settle(*stream);
}

void Http2Relay::fail_stream(Peer culprit, Stream& stream, std::uint32_t error) {
  if (culprit == Peer::client) count_reset();
  close_at_origin(stream, true);
  reset_at_client(stream, culprit == Peer::client ? error : std::uint32_t{NGHTTP2_INTERNAL_ERROR});
}

void Http2Relay::reset_at_client(Stream& stream, std::uint32_t error) {
  if (stream.is_open_at_client) client_.leg->writer().reset(stream.client_id, error);
  close_at_client(stream);
}

void Http2Relay::close_at_client(Stream& stream) {
  if (!std::exchange(stream.is_open_at_client, false)) return;
  --open_at_client_;
  if (stream.response.is_sent) guard_.count_response();
  if (!stream.request.has_ended) expect_late_data(stream.request.receive_window);
}

void Http2Relay::close_at_origin(Stream& stream, bool cancels) {
  if (std::exchange(stream.origin, StreamAtOrigin::closed) == StreamAtOrigin::open) {
    if (cancels) origin_.leg->writer().reset(stream.origin_id, NGHTTP2_CANCEL);
    at_origin_.erase(stream.origin_id);
  }
  stream.wait.drop();
  stream.request.discard();
}

// Closes each end that has nothing more to send or to receive. After an early response, the origin may go on
// reading the request.
void Http2Relay::settle(Stream& stream) {
  if (stream.request.is_sent && stream.response.has_ended) close_at_origin(stream, false);
  if (stream.response.is_sent && stream.request.has_ended) close_at_client(stream);
  if (stream.origin != StreamAtOrigin::closed) {
    if (stream.request.has_ended && stream.origin != StreamAtOrigin::undecided) stream.wait.begin(tally_);
    return;
  }
  // No one wants the rest of the request (RFC 9113 8.1). But curl before 8.0 loses a response that comes
  // together with the reset, so after one of Seawall's own that is left to survey().
  const bool is_too_soon = stream.answered_at != kNever && owner_.now() < stream.answered_at + kResetDelay;
  if (stream.response.is_sent && !is_too_soon) reset_at_client(stream, NGHTTP2_NO_ERROR);
  if (stream.is_open_at_client) return;
  // Only now, since a wide window's worth of data can wait long after its sender has finished.
  for (const Peer peer : {Peer::client, Peer::origin}) {
    if (message_from(peer, stream).has_wide_window) --wide_windows_[static_cast<std::size_t>(peer)];
  }
  streams_.erase(stream.client_id);
  if (streams_.size() == 0) idle_deadline_ = after(limits_.idle_timeout);
}

void Http2Relay::on_go_away(Peer from, std::uint32_t last_stream) {
  if (from == Peer::client) return;
  origin_takes_streams_ = false;
  drain();
  streams_.for_each([&](Stream& stream) {
    if (stream.origin != StreamAtOrigin::queued &&
        !(is_open_at(Peer::origin, stream) && stream.origin_id > last_stream))
      return;
    close_at_origin(stream, false);
    reset_at_client(stream, NGHTTP2_REFUSED_STREAM);
    settle(stream);
  });
}

// A response that has come whole is still delivered.
void Http2Relay::leave_origin(std::optional<engine::OriginFailure> failure) {
  if (!origin_.leg) return;
  origin_takes_streams_ = false;
  origin_failure_ = failure;
  drain();
  streams_.for_each([&](Stream& stream) {
    const StreamAtOrigin was = stream.origin;
    if (was != StreamAtOrigin::queued && was != StreamAtOrigin::open) return;
    close_at_origin(stream, false);
    if (!stream.response.has_head && (failure || was == StreamAtOrigin::queued)) {
      forward_request(stream);
    } else if (!stream.response.has_ended) {
      // A client repeats a request whose connection was lost, but not one that was reset.
      failure ? reset_at_client(stream, NGHTTP2_INTERNAL_ERROR) : close_at_client(stream);
    }
    settle(stream);
  });
  origin_ = {};
  queued_.clear();
}

bool Http2Relay::release_origin() {
  if (streams_.size() > 0) return false;
  origin_ = {};
  queued_.clear();
  return true;
}

void Http2Relay::origin_closed(bool /*cleanly*/) {
  leave_origin(std::nullopt);
}

void Http2Relay::origin_failed(engine::OriginFailure failure) {
  leave_origin(failure);
}

void Http2Relay::client_closed() {
  if (state_ == State::open) state_ = State::closing;
}

void Http2Relay::drain() {
  if (!std::exchange(is_draining_, true))
    client_.leg->writer().go_away(client_.last_stream, NGHTTP2_NO_ERROR);
}

void Http2Relay::count_reset() {
  if (!guard_.count_reset(owner_.now())) abort(Reason::stream_resets);
}

void Http2Relay::abort(Reason violation) {
  if (std::exchange(state_, State::aborted) == State::open) owner_.report(violation);
}

}  // namespace seawall::inspector
