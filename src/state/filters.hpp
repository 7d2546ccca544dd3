#pragma once

#include "state/store.hpp"

// The filters that operators have added, beside those of the config.
namespace seawall::state {

// Records of other kinds change nothing.
Applied apply_filter_record(const v1::Record& record, State& state, Instant now);
// Drops the expired filters, and compiles the config's and the others into the snapshot.
void compile_filters(State& state, Instant now);
// In the order in which they were first added.
std::vector<const StoredFilter*> stored_filters(const State& state);
// Why a stored filter is not in force, or empty.
std::string fault_of(const StoredFilter& stored, const State& state);

v1::Filter to_message(const config::Filter& filter);
// Throws Error if it has no name, or an unknown action or rate.
config::Filter from_message(const v1::Filter& message);
v1::Record filter_record(const config::Filter& filter, std::uint64_t position);

// Stores the filter and puts it in force, on the whole fleet. It replaces an added one of its name, and keeps
// that one's place. Throws RequestError, having changed nothing, if it is not valid or there is no room.
Committed add_filter(Store& store, config::Filter filter, const Attribution& made);

}  // namespace seawall::state
