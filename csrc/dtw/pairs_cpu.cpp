// A thread owns a pair, with lanes along its anti-diagonals (see diagonals.h). Bound by arithmetic.
#include <atomic>

#include "common/interrupt.h"
#include "simd/pack.h"

namespace hk::HK_TARGET {

template <class T, class Like>
using Lanes = Vector<T, kLanes<Pack<Like>>>;

// The low byte of each lane, in the first bytes of the result.
template <class V>
HK_FN auto low_bytes(V words) {
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32) {  // GCC would go lane by lane
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(words)),
                                           _mm256_extracti128_si256(__m256i(words), 1));
    return _mm_packs_epi16(shorts, shorts);
  } else
#endif
    return cast_lanes<Vector<int8_t, kLanes<V>>>(words);
}

// One half of a pack's lanes, or all of them, as a pack of float64.
template <class V>
HK_FN Pack<double> widened(V value, int half) {
#if HK_PACK_BYTES == 64 && defined(__AVX512F__)
  if constexpr (kIsFloat<V>)
    return _mm512_maskz_cvtps_pd(
        -1, half ? _mm512_extractf32x8_ps(value, 1) : _mm512_extractf32x8_ps(value, 0));
#elif HK_PACK_BYTES == 32
  if constexpr (kIsFloat<V>)
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(value, 1) : _mm256_castps256_ps128(value));
#endif
  constexpr int kHalf = kLanes<Pack<double>>;
  return from_lanes<Pack<double>>([&](int lane) -> double { return value[half * kHalf + lane]; });
}

template <class V>
HK_FN V narrowed(const Pack<double>* halves) {
#if HK_PACK_BYTES == 64 && defined(__AVX512F__)
  if constexpr (kIsFloat<V>)
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_maskz_cvtpd_ps(-1, halves[0])),
                              _mm512_maskz_cvtpd_ps(-1, halves[1]), 1);
#elif HK_PACK_BYTES == 32
  if constexpr (kIsFloat<V>)
    return _mm256_set_m128(_mm256_cvtpd_ps(halves[1]), _mm256_cvtpd_ps(halves[0]));
#endif
  constexpr int kHalf = kLanes<Pack<double>>;
  return from_lanes<V>([&](int lane) -> Scalar<V> { return halves[lane / kHalf][lane % kHalf]; });
}

}  // namespace hk::HK_TARGET

#include "dtw/pair_stages.h"

namespace hk::HK_TARGET {
namespace {

struct OneThread {
  static constexpr int rank = 0, size = 1;
  Interrupt& interrupt;

  void sync() const {}
  bool stopped(int64_t work) const { return interrupt.requested(work); }
};

struct Runner {
  Interrupt interrupt;

  // Enough pairs to even out the threads, and few enough to stay in cache.
  int64_t bytes_wanted(int64_t each) const {
    return thread_count() * greater<int64_t>(1 << 20, thread_count() > 1 ? 2 * each : each);
  }

  // `work` is roughly the instructions for one index.
  template <class Stage>
  void each(const Stage& shared, int64_t work) const {
    parallel_for(shared.count(), ceil_div(1 << 15, work), [&](int64_t begin, int64_t end) {
      const Stage stage = shared;  // a local copy cannot alias the stores
      for (int64_t index = begin; index < end; ++index) stage(index);
    });
  }

  template <class Sweep, class S>
  bool sweep(const PairChunk<S>& shared) {
    std::atomic<int64_t> next{0};
    const double work =
        1.0 * shared.slots() * shared.diagonals() * shared.width * (shared.args.channels + 8);
    parallel_for(clamp<double>(work / (1 << 18), 1, thread_count()), 1, [&](int64_t, int64_t) {
      const PairChunk<S> chunk = shared;
      for (int64_t slot; (slot = next++) < chunk.slots();) {
        const Pair<S> pair(chunk, slot);
        if (!pair.skipped()) Sweep(pair, pair.state()).run(OneThread{interrupt});
      }
    });
    return !interrupt.requested(0);
  }
};

}  // namespace

void run(const Device& device, const DtwPairs& args) {
  Runner runner;
  with_compute_type(args.dtype,
                    [&](auto scalar) { run_chunks<decltype(scalar)>(device, args, runner); });
}

}  // namespace hk::HK_TARGET
