#pragma once

#include <string>

#include "seawall/v1/admin.pb.h"

namespace seawall::admin {

// The record as one HTML file, which has no script and loads nothing.
std::string render_attack_page(const v1::Attack& attack);

}  // namespace seawall::admin
