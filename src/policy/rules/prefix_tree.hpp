#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace seawall::policy {

// Finds which of many strings a text begins with, in one step for each place where they differ.
class PrefixTree {
 public:
  // The strings are sorted and distinct.
  explicit PrefixTree(std::span<const std::string> sorted);

  // Calls `visit` with the index of each, shortest first.
  template <typename Visit>
  void for_each_prefix_of(std::string_view text, Visit visit) const {
    for (const Node* node = nodes_.data();;) {
      if (text.size() < node->label_size) return;
      for (std::uint32_t at = 0; at < node->label_size; ++at) {
        if (text[at] != labels_[node->label + at]) return;
      }
      if (node->string != kNone) visit(node->string);
      if (text.size() == node->label_size) return;
      const unsigned edge = static_cast<std::uint8_t>(text[node->label_size]) - unsigned{node->lowest};
      if (edge >= node->edge_count || edges_[node->edges + edge] == kNone) return;
      text.remove_prefix(node->label_size + 1);
      node = &nodes_[edges_[node->edges + edge]];
    }
  }

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  // After its label, the next byte less `lowest` picks one of its edges.
  struct Node {
    std::uint32_t label = 0;
    std::uint32_t label_size = 0;
    std::uint32_t string = kNone;
    std::uint32_t edges = 0;
    std::uint16_t edge_count = 0;
    std::uint8_t lowest = 0;
  };

  std::uint32_t add(std::span<const std::string> all, std::size_t first, std::size_t end, std::size_t depth);

  std::vector<Node> nodes_;
  std::vector<std::uint32_t> edges_;
  std::string labels_;
};

}  // namespace seawall::policy
