#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <span>
#include <string_view>

#include "base/client.hpp"
#include "base/huge_array.hpp"
#include "base/reason.hpp"
#include "engine/sampling/sample_schedule.hpp"

// The samples of traffic that a worker hands to the management core.
namespace seawall::engine {

// Text that is cut off at a fixed size.
template <std::size_t Capacity>
class SampledText {
 public:
  void assign(std::string_view text) {
    size_ = 0;
    is_cut_ = false;
    append(text);
  }
  void append(std::string_view text) {
    const std::size_t copied = text.copy(bytes_.data() + size_, Capacity - size_);
    size_ = static_cast<std::uint16_t>(size_ + copied);
    is_cut_ = is_cut_ || copied < text.size();
  }

  std::string_view view() const { return {bytes_.data(), size_}; }
  bool is_cut() const { return is_cut_; }

 private:
  std::uint16_t size_ = 0;
  bool is_cut_ = false;
  std::array<char, Capacity> bytes_;
};

// A request of a proven connection, or the ClientHello of one that is not inspected, which has no method.
struct RequestSample {
  ServiceId service = kNoService;
  std::uint32_t weight = 0;  // How many it stands for.
  ClientId client;           // Whom a trusted proxy names, or else the peer.
  Reason reason = Reason::within_limits;
  bool is_http2 = false;
  SampledText<36> ja4;
  SampledText<16> method;
  SampledText<128> path;  // As the rules see it, without the query.
  SampledText<200> user_agent;
  SampledText<320> header_order;  // The names that a rule's `header_order` lists, joined by commas.
};

// What a packet is to the budgets: a SYN, stray, or part of a known connection or flow.
enum class PacketClass : std::uint8_t { syn, stray, known };

template <typename T>
using PerPacketClass = EnumArray<PacketClass, T, 3>;

// The start of a packet to a service.
struct PacketSample {
  static constexpr std::size_t kEthernetSize = 14;

  ServiceId service = kNoService;
  std::uint16_t length = 0;  // Of the frame, without its tags.
  std::uint32_t weight = 0;
  Reason reason = Reason::within_limits;
  std::array<std::uint8_t, 87> ip{};  // From the IP header on. What the frame lacks is zero.

  // `packet` begins with the IP header.
  void assign(std::span<const std::uint8_t> packet, Reason verdict) {
    length = static_cast<std::uint16_t>(std::min<std::size_t>(kEthernetSize + packet.size(), 0xffff));
    reason = verdict;
    ip = {};
    std::copy_n(packet.begin(), std::min(packet.size(), ip.size()), ip.begin());
  }
};

// Carries one worker's samples of one kind to one reader. A sample that finds the ring full is lost.
template <typename Sample>
class Sampler {
 public:
  static constexpr std::uint32_t kMostInPeriod = 400;

  // For the worker. Null unless the event is picked. The caller fills in all but `service` and `weight`.
  [[gnu::always_inline]] Sample* offer(ServiceId service) {
    const std::uint32_t weight = schedule_.pick(service);
    if (weight == 0) [[likely]]
      return nullptr;
    if (filled_ - taken_.load(std::memory_order_acquire) == ring_.size()) return nullptr;
    Sample& sample = ring_[filled_++ % ring_.size()];
    sample.service = service;
    sample.weight = weight;
    return &sample;
  }
  // Lets the reader see what has been filled in. Each side releases its position after touching the samples.
  void publish() {
    if (filled_ != published_.load(std::memory_order_relaxed))
      published_.store(filled_, std::memory_order_release);
  }
  SampleSchedule& schedule() { return schedule_; }

  // For the reader.
  void drain(auto visit) {
    std::uint64_t position = taken_.load(std::memory_order_relaxed);
    for (const std::uint64_t end = published_.load(std::memory_order_acquire); position < end; ++position)
      visit(ring_[position % ring_.size()]);
    taken_.store(position, std::memory_order_release);
  }

 private:
  SampleSchedule schedule_{kMostInPeriod};
  HugeArray<Sample> ring_{2048};
  std::uint64_t filled_ = 0;
  alignas(kCacheLine) std::atomic<std::uint64_t> published_{0};
  alignas(kCacheLine) std::atomic<std::uint64_t> taken_{0};
};

}  // namespace seawall::engine
