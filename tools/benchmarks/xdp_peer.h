// What the BPF programs and their loader share.
#pragma once

#include <linux/types.h>

struct PeerState {
  __u64 random;
  __u64 passed;
  __u64 dropped;
  __u32 sources;
  __u32 client_limit;  // Packets a second.
  __u32 subnet_limit;
};

// In host order. The factor is odd, so no two sources are the same, and they scatter over the subnets.
static inline __u32 source_address(__u32 index) {
  return (index + 1) * 2654435761U & 0x7fffffff;  // The upper half holds multicast.
}
