// Moves records that lie side by side between memory and lanes, in whole packs. Seen as one array,
// K packs go from records to fields in log2(lanes) perfect shuffles, and back in as many inverse
// ones. A shuffle takes one instruction for each pack where any two packs can be mixed at will.
#pragma once

#include "core/simd/records.h"

namespace hk::HK_TARGET {

constexpr bool kMixesPacks = kPackBytes == 64;

// Lane l takes the value From(l) of a and b, laid end to end.
template <class From, class V, size_t... Lane>
HK_FN V mixed(V a, V b, std::index_sequence<Lane...>) {
  return shuffled<From::of(Lane, kLanes<V>)...>(a, b);
}

// Alternates a half of a with a half of b.
template <int HalfOfA, int HalfOfB>
struct Zip {
  static constexpr int of(int lane, int lanes) {
    return lane / 2 + (lane % 2 ? 2 + HalfOfB : HalfOfA) * lanes / 2;
  }
};

// Every other value of a, and then of b.
template <int FirstOfA, int FirstOfB>
struct Unzip {
  static constexpr int of(int lane, int lanes) {
    return 2 * lane + (2 * lane < lanes ? FirstOfA : FirstOfB);
  }
};

template <class V, size_t... Index>
HK_FN void shuffle_perfectly(V* packs, bool forwards, std::index_sequence<Index...>) {
  constexpr int K = sizeof...(Index);
  constexpr auto kEach = std::make_index_sequence<kLanes<V>>{};
  HK_UNROLL
  for (int reach = 1; reach < kLanes<V>; reach *= 2) {
    const V given[] = {packs[Index]...};
    if (forwards) {
      ((packs[Index] = mixed<Zip<Index % 2, (K + Index) % 2>>(given[Index / 2],
                                                              given[(K + Index) / 2], kEach)),
       ...);
    } else {
      ((packs[Index] = mixed<Unzip<2 * Index / K, (2 * Index + 1) / K>>(
            given[2 * Index % K], given[(2 * Index + 1) % K], kEach)),
       ...);
    }
  }
}

// The K packs of records lie `spacing` values apart.
template <int K, class V>
HK_FN void load_packs(const Scalar<V>* data, int64_t spacing, V* fields) {
  HK_UNROLL
  for (int k = 0; k < K; ++k) fields[k] = load<V>(data + k * spacing);
  shuffle_perfectly(fields, true, std::make_index_sequence<K>{});
}

// Spoils `fields`.
template <int K, class V>
HK_FN void store_packs(Scalar<V>* data, int64_t spacing, V* fields) {
  shuffle_perfectly(fields, false, std::make_index_sequence<K>{});
  HK_UNROLL
  for (int k = 0; k < K; ++k) store(data + k * spacing, fields[k]);
}

}  // namespace hk::HK_TARGET
