// The kernel's side of the packet benchmarks: a rate limiter and a blocklist in XDP, as one would write them
// for speed. They run on one CPU, so they use neither atomics nor locks, and they read the coarse clock.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "xdp_peer.h"

struct Window {
  __u32 second;
  __u32 count;
};

struct PrefixKey {
  __u32 length;
  __be32 address;
};

// The loader sizes the hash maps.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1);
  __type(key, __be32);
  __type(value, struct Window);
} clients SEC(".maps"), subnets SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __be32);
  __type(value, __u8);
} blocked_hosts SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LPM_TRIE);
  __uint(max_entries, 1);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, struct PrefixKey);
  __type(value, __u8);
} blocked_prefixes SEC(".maps");

struct PeerState state;

// BPF_PROG_TEST_RUN repeats one frame, so this first gives it a random source: a few cycles, and no memory.
static __always_inline struct iphdr* next_packet(struct xdp_md* context) {
  struct ethhdr* ethernet = (void*)(long)context->data;
  struct iphdr* ip = (void*)(ethernet + 1);
  if ((void*)(ip + 1) > (void*)(long)context->data_end || ethernet->h_proto != bpf_htons(ETH_P_IP)) return 0;

  state.random = state.random * 6364136223846793005ULL + 1442695040888963407ULL;
  ip->saddr = bpf_htonl(source_address(((state.random >> 32) * state.sources) >> 32));
  return ip;
}

static __always_inline int within_limit(void* counters, __be32 key, __u32 second, __u32 limit) {
  struct Window* window = bpf_map_lookup_elem(counters, &key);
  if (!window) {
    const struct Window first = {second, 1};
    bpf_map_update_elem(counters, &key, &first, BPF_ANY);
    return 1;
  }
  if (window->second != second) *window = (struct Window){second, 0};
  return ++window->count <= limit;
}

static __always_inline int verdict(int passes) {
  if (!passes) {
    ++state.dropped;
    return XDP_DROP;
  }
  ++state.passed;
  return XDP_PASS;
}

SEC("xdp")
int limiter(struct xdp_md* context) {
  const struct iphdr* ip = next_packet(context);
  if (!ip) return XDP_ABORTED;

  const struct PrefixKey host = {32, ip->saddr};
  if (bpf_map_lookup_elem(&blocked_prefixes, &host)) return verdict(0);

  const __u32 second = bpf_ktime_get_coarse_ns() / 1000000000;
  return verdict(within_limit(&clients, host.address, second, state.client_limit) &&
                 within_limit(&subnets, host.address & bpf_htonl(0xffffff00), second, state.subnet_limit));
}

SEC("xdp")
int blocklist(struct xdp_md* context) {
  const struct iphdr* ip = next_packet(context);
  if (!ip) return XDP_ABORTED;

  const __be32 source = ip->saddr;
  return verdict(!bpf_map_lookup_elem(&blocked_hosts, &source));
}
