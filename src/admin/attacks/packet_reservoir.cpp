#include "admin/attacks/packet_reservoir.hpp"

namespace seawall::admin {

// When it is full, every other packet goes, and half as many are taken from then on.
void PacketReservoir::offer(const engine::PacketSample& sample, Instant now) {
  const std::uint64_t number = offered_++;
  if (number % stride_ == 0 && packets_.size() >= most_) {
    for (std::size_t index = 0; index < packets_.size(); index += 2) packets_[index / 2] = packets_[index];
    packets_.resize((packets_.size() + 1) / 2);
    stride_ *= 2;
  }
  if (number % stride_ == 0) packets_.emplace_back(now, sample);
}

// libpcap writes only to files. The format is in the writer's byte order: see pcap-savefile(5).
std::string PacketReservoir::to_pcap() const {
  constexpr std::uint32_t magic = 0xa1b2c3d4;
  constexpr std::uint32_t link_type_raw = 101;
  constexpr std::uint32_t snap_length = sizeof(engine::PacketSample::ip);
  std::string file;
  const auto append = [&](auto... numbers) {
    (file.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  };
  append(magic, std::uint16_t{2}, std::uint16_t{4}, std::uint64_t{0}, snap_length, link_type_raw);
  for (const auto& [time, sample] : packets_) {
    const std::int64_t microseconds =
        std::chrono::floor<std::chrono::microseconds>(Clock::to_wall(time).time_since_epoch()).count();
    const auto length = static_cast<std::uint32_t>(sample.length - engine::PacketSample::kEthernetSize);
    const std::uint32_t kept = std::min(length, snap_length);
    append(static_cast<std::uint32_t>(microseconds / 1'000'000),
           static_cast<std::uint32_t>(microseconds % 1'000'000), kept, length);
    file.append(reinterpret_cast<const char*>(sample.ip.data()), kept);
  }
  return file;
}

}  // namespace seawall::admin
