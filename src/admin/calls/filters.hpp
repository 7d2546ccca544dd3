#pragma once

#include "admin/calls/selection.hpp"

namespace seawall::admin {

// The filters that bear on the selection, as its caller may see them, in the order in which they apply. With
// a `source`, only those in force that packets from it can match.
std::vector<v1::Filter> describe_filters(const Call& call, const Selection& selection,
                                         std::optional<Address> source = std::nullopt);

}  // namespace seawall::admin
