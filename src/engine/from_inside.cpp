// The way of the origin's packets, and of the notes that are taken of them.

#include "seawall/engine/engine.hpp"

namespace seawall::engine {

void Engine::from_inside(std::span<const Frame> frames) {
  state_.turn.out->clear();
  wire::Packet packet;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    packet.parse(frames[index].bytes);
    state_.record(index, state_.stats.services[kNoService], Reason::from_inside, packet.frame_size);
    auto& notes = state_.turn.out->notes;
    if (Note& note = *notes.end(); return_path_.take_note(packet, note)) {
      note.owner = ownership_.owner_of(ClientId{note.flow.client});
      notes.extend();
    }
  }
}

void Engine::learn(std::span<const Note> notes) {
  state_.turn.out->clear();
  std::array<Identity, kBurst> clients;
  std::array<table::Key, kBurst> keys;
  for (std::size_t index = 0; index < notes.size(); ++index) {
    clients[index] = {ClientId{notes[index].flow.client}, state_.hash};
    keys[index] = clients[index].key(notes[index].flow, state_.hash);
    state_.connections.prefetch(keys[index]);
    state_.half_open.prefetch(keys[index]);
  }
  for (std::size_t index = 0; index < notes.size(); ++index) state_.connections.prefetch_entry(keys[index]);
  for (std::size_t index = 0; index < notes.size(); ++index) learn(notes[index], clients[index], keys[index]);
}

void Engine::learn(const Note& note, const Identity& who, table::Key key) {
  if (note.kind == Note::Kind::datagram) return strays_.learn(note, who);
  if (table::Connection* connection = state_.connections.find(key, note.flow)) {
    const bool superseded =
        note.kind == Note::Kind::syn || (note.kind == Note::Kind::syn_ack && connection->reopened);
    if (!superseded) return streams_.learn(note, *connection);
    streams_.forget(*connection);
  }
  handshakes_.learn(note, key);
}

}  // namespace seawall::engine
