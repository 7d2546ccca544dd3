#pragma once

#include <rte_malloc.h>
#include <rte_ring.h>

#include <memory>
#include <span>
#include <type_traits>

namespace seawall::dataplane {

// Throws Error if there is no memory.
rte_ring* create_ring(std::size_t element_size, std::size_t capacity, int socket);

// A bounded queue from one thread to one other. With a single producer no side ever waits for a thread
// that has lost its CPU.
template <typename T>
class Ring {
 public:
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T[1]) % 4 == 0);

  // `capacity` is a power of two, and the ring holds one less.
  explicit Ring(std::size_t capacity, int socket = SOCKET_ID_ANY)
      : ring_(create_ring(kSize, capacity, socket)) {}

  // Both return how many they moved.
  std::size_t push(std::span<const T> items) {
    return rte_ring_sp_enqueue_burst_elem(ring_.get(), static_cast<const void*>(items.data()), kSize,
                                          static_cast<unsigned>(items.size()), nullptr);
  }
  std::size_t pop(std::span<T> items) {
    return rte_ring_sc_dequeue_burst_elem(ring_.get(), static_cast<void*>(items.data()), kSize,
                                          static_cast<unsigned>(items.size()), nullptr);
  }
  bool push(const T& item) { return push(std::span{&item, 1}) == 1; }

  std::size_t size() const { return rte_ring_count(ring_.get()); }
  std::size_t room() const { return rte_ring_free_count(ring_.get()); }

 private:
  static constexpr unsigned kSize = sizeof(T[1]);

  struct Free {
    void operator()(rte_ring* ring) const { rte_free(ring); }
  };

  std::unique_ptr<rte_ring, Free> ring_;
};

}  // namespace seawall::dataplane
