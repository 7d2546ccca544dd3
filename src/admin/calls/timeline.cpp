#include "admin/calls/fields.hpp"
#include "admin/calls/totals.hpp"

namespace seawall::admin {

v1::TimelineReply timeline(const Call& call, const v1::TimelineRequest& request) {
  using std::chrono::minutes;
  constexpr int most_steps = 96;
  const Selection selection{call, request.service()};
  const Monitor& monitor = call.node.monitor;
  const TimeRange whole =
      monitor.cover(read_range(request.since().empty() ? "1h" : request.since(), request.until(), call.now)
                        .value_or(TimeRange{}));
  const Duration step =
      std::max(std::chrono::round<minutes>((whole.until - whole.since) / most_steps), minutes{1});

  v1::TimelineReply reply;
  for (Instant time = whole.since; time < whole.until;) {
    // Steps begin at fixed times, so that a chart keeps its shape from one call to the next.
    const TimeRange range =
        monitor.cover({time, std::min(time - time.time_since_epoch() % step + step, whole.until)});
    if (range.until <= time) break;
    time = range.until;
    const Traffic traffic = Totals{call, selection, range}.traffic;
    const double seconds = in_seconds(range.until - range.since);
    const auto rate = [&](std::uint64_t count) {
      return static_cast<double>(count) / std::max(seconds, 1.0);
    };
    v1::TrafficPoint& point = *reply.add_points();
    *point.mutable_time() = api::to_timestamp(range.since);
    point.set_seconds(seconds);
    point.set_packets(rate(traffic.passed() + traffic.dropped()));
    point.set_stopped_packets(rate(traffic.dropped()));
    point.set_requests(rate(traffic.requests.value()));
    point.set_stopped_requests(rate(traffic.refused_requests.value()));
  }
  return reply;
}

}  // namespace seawall::admin
