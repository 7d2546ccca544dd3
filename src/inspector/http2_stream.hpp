#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "inspector/http2_leg.hpp"
#include "inspector/origin_tally.hpp"

namespace seawall::inspector {

// A request or a response on its way through. Its sender's window opens only as its data is passed on.
struct Http2Message {
  std::string data;
  std::size_t taken = 0;  // Of `data`.
  std::unique_ptr<FieldBlock> trailers;
  std::uint64_t received = 0;
  std::optional<std::uint64_t> length;                   // As a request has announced it.
  std::int64_t send_window = 0;                          // What its receiver has room for.
  std::int64_t receive_window = Http2Leg::kFirstWindow;  // What its sender may still send.
  std::uint32_t to_credit = 0;                           // Passed on since that was last raised.
  bool has_head = false;
  bool has_ended = false;  // As received.
  bool is_sent = false;    // To its end.
  bool is_ready = false;   // Its stream is in the list of those with something to send.
  bool has_wide_window = false;

  std::string_view waiting() const { return std::string_view{data}.substr(taken); }
  // RFC 9113 8.1.1. An origin that goes on in HTTP/1 could take the difference for another request.
  bool breaks_length(std::size_t more, bool ends) const {
    return length && (ends ? received + more != *length : received + more > *length);
  }
  void append(std::string_view bytes) {
    if (taken > data.size() / 2) data.erase(0, std::exchange(taken, 0));
    data += bytes;
  }
  void discard() {
    std::string{}.swap(data);
    taken = 0;
  }
};

// A stream of the client's, with its counterpart at the origin once it has passed.
struct Http2Stream {
  enum class Origin : std::uint8_t {
    undecided,
    queued,  // It has passed, and the origin has no room for another stream yet.
    open,
    closed  // Or never opened.
  };

  std::uint32_t client_id = 0;
  std::uint32_t origin_id = 0;
  FieldBlock head;  // The request's, until it has a response.
  Http2Message request;
  Http2Message response;
  Instant deadline;                // For the request's body.
  Instant blocked_since = kNever;  // Since when its response has had next to no window.
  Instant answered_at = kNever;    // When Seawall gave it a response of its own.
  OriginTally::Wait wait;
  Origin origin = Origin::undecided;
  std::uint8_t urgency = 0;
  bool is_open_at_client = true;
  bool is_too_long = false;
};

// Keeps the thread's finished streams for new ones. They come and go in batches that malloc has no cache for.
struct StreamRecycler {
  static std::unique_ptr<Http2Stream, StreamRecycler> make();
  void operator()(Http2Stream* stream) const;
};

// Streams by their ids, which only rise. There are few enough for a sorted vector to be the fastest.
template <typename Pointer>
class StreamIndex {
 public:
  Http2Stream& add(std::uint32_t id, Pointer stream) {
    if (first_ > size()) entries_.erase(entries_.begin(), entries_.begin() + std::exchange(first_, 0));
    return *entries_.emplace_back(id, std::move(stream)).second;
  }
  Http2Stream* find(std::uint32_t id) const {
    const auto found = lower_bound(id);
    return found != entries_.end() && found->first == id ? std::to_address(found->second) : nullptr;
  }
  // It must be there.
  void erase(std::uint32_t id) {
    if (entries_[first_].first == id) {
      entries_[first_++].second = nullptr;
    } else {
      entries_.erase(lower_bound(id));
    }
  }
  std::size_t size() const { return entries_.size() - first_; }

  // `visit` may add and erase any.
  void for_each(auto visit) {
    for (auto next = lower_bound(0); next != entries_.cend();) {
      const std::uint32_t id = next->first;
      visit(*next->second);
      next = lower_bound(id + 1);
    }
  }

 private:
  using Entry = std::pair<std::uint32_t, Pointer>;

  auto lower_bound(std::uint32_t id) const {
    const auto first = entries_.begin() + first_;
    if (first == entries_.end() || first->first >= id) return first;
    return std::ranges::lower_bound(first, entries_.end(), id, {}, &Entry::first);
  }

  std::vector<Entry> entries_;
  std::uint32_t first_ = 0;  // Those before it are gone. Streams mostly end in order, so little has to move.
};

}  // namespace seawall::inspector
