#pragma once

#include "engine/inspection/inspector_offers.hpp"
#include "engine/tcp/tcp_tracker.hpp"

namespace seawall::engine {

// Opens a spliced connection to the origin in the client's name, sets up its translation, and sends what the
// client has sent meanwhile. It repeats the SYN, and the bytes that the client no longer has to repeat.
// For an inspected connection, the inspector is in the origin's place.
class OriginConnector {
 public:
  OriginConnector(WorkerState& state, TcpTracker& tracker)
      : state_(state), tracker_(tracker), offers_(state) {}

  // The connection has a PendingSplice. False if there is no room for its translation.
  bool connect(const PacketContext& context, Connection& connection);
  // For an OriginEvent::Kind::splice_answer. `connection` may be null.
  void learn(const OriginEvent& event, tables::Key key, Connection* connection);
  void learn(const OfferAnswer& answer);
  void run_timers();
  // Ends a connection that depends on Seawall, also in observe mode.
  void abort(Connection& connection, bool reset_client);

 private:
  void follow(InspectorOffers::Outcome outcome, PendingSplice::Stream& stream, const Translation& entry);
  void send_syn(PendingSplice::Stream& stream, const Translation& entry);
  void bind(const OriginEvent& event, Translation& entry, Connection& connection);
  void send_kept(PendingSplice& pending, Translation& entry);
  void on_timer(PendingSplice& pending);
  void count_handshake(const Connection& connection, bool answered) const;
  void schedule(PendingSplice::Stream& stream) const;

  WorkerState& state_;
  TcpTracker& tracker_;
  InspectorOffers offers_;
};

}  // namespace seawall::engine
