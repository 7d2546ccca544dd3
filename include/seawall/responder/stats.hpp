#pragma once

#include "seawall/base/tally.hpp"

namespace seawall::responder {

// One slow path's statistics. Only that lcore writes them; any thread may read them.
struct Stats {
  Tally capacity;
  Tally open;
  Tally adopted;
  Tally accepted;
  Tally too_many_requests;  // 429s.
  Tally redirects;
  Tally retransmissions;
  Tally timed_out;
  Tally table_full;       // An answer became a reset.
  Tally displaced;        // Slow connections that were reset to make room.
  Tally over_client_cap;  // Connections that were not held, because their client had too many.
  Tally heads_too_large;  // 431s.

  Tally challenges;
  Tally challenges_solved;
  Tally answers_refused;     // Wrong, expired, forged or another client's.
  Tally passes_accepted;     // A client showed its cookie, and did not have to solve again.
  Tally admissions_put_off;  // The client's owner could not be told.

  Tally handshakes;  // Of TLS, begun.
  Tally handshakes_failed;
  Tally handshakes_shed;  // Over the budget.
};

}  // namespace seawall::responder
