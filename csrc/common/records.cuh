// A block's records of K values (poses, feature rows), one per thread, staged in shared memory so
// that every global access is a coalesced 16 bytes.
#pragma once

#include <numeric>

#include "common/launch.cuh"
#include "common/vec.cuh"

namespace hk::cuda {

constexpr int kRecordThreads = 128;

template <class T, int K>
class RecordTile {
  static constexpr int kWide = kChunkValues<T>;
  // Rows of an even number of chunks would put a warp's accesses in the same banks.
  static constexpr int kPitch = K % (2 * kWide) == 0 ? K + kWide : K;
  static constexpr int kChunks = kRecordThreads * K / kWide;
  static constexpr int kRowStep = std::gcd(K, kWide);
  using Wide = Chunk<T, kWide>;
  using RowVec = Vec<Compute<T>, kRowStep>;

 public:
  static constexpr int kBytes = kRecordThreads * kPitch * sizeof(T);

  // `total` counts the records of the whole grid.
  __device__ RecordTile(int shared_offset, int64_t total)
      : shared_(reinterpret_cast<T*>(shared_memory + shared_offset)),
        first_(static_cast<int64_t>(blockIdx.x) * kRecordThreads),
        count_(lesser<int64_t>(kRecordThreads, total - first_)) {}

  __device__ bool has_record() const { return static_cast<int>(threadIdx.x) < count_; }

  __device__ void fetch(const T* __restrict__ records) const {
    const T* source = records + first_ * K;
    if (!moves_whole_chunks(source)) {
      for (int i = threadIdx.x; i < count_ * K; i += kRecordThreads) *slot(i) = source[i];
      return;
    }
    // All loads go out before the first is awaited.
    Wide held[ceil_div(kChunks, kRecordThreads)];
    for_own_chunks(
        [&](int turn, int i) { held[turn] = *reinterpret_cast<const Wide*>(source + i); });
    for_own_chunks([&](int turn, int i) { *reinterpret_cast<Wide*>(slot(i)) = held[turn]; });
  }

  __device__ void flush(T* __restrict__ records) const {
    T* target = records + first_ * K;
    if (!moves_whole_chunks(target)) {
      for (int i = threadIdx.x; i < count_ * K; i += kRecordThreads) target[i] = *slot(i);
      return;
    }
    for_own_chunks([&](int, int i) {
      *reinterpret_cast<Wide*>(target + i) = *reinterpret_cast<const Wide*>(slot(i));
    });
  }

  __device__ void read(Compute<T>* fields) const {
    HK_UNROLL
    for (int start = 0; start < K; start += kRowStep) {
      const auto part = load<RowVec>(shared_ + threadIdx.x * kPitch + start);
      HK_UNROLL
      for (int lane = 0; lane < kRowStep; ++lane) fields[start + lane] = part[lane];
    }
  }

  __device__ void write(const Compute<T>* fields) const {
    HK_UNROLL
    for (int start = 0; start < K; start += kRowStep) {
      store(shared_ + threadIdx.x * kPitch + start,
            RowVec::each([&](int lane) { return fields[start + lane]; }));
    }
  }

 private:
  __device__ bool moves_whole_chunks(const T* global) const {
    return count_ == kRecordThreads && is_chunk_aligned(global);
  }
  __device__ T* slot(unsigned value) const { return shared_ + value + value / K * (kPitch - K); }

  template <class Body>
  __device__ static void for_own_chunks(const Body& body) {
    HK_UNROLL
    for (int turn = 0; turn * kRecordThreads < kChunks; ++turn) {
      const int chunk = turn * kRecordThreads + threadIdx.x;
      if ((turn + 1) * kRecordThreads <= kChunks || chunk < kChunks) body(turn, chunk * kWide);
    }
  }

  T* shared_;
  int64_t first_;
  int count_;
};

}  // namespace hk::cuda
