// The steps that build a graph's table (see edges.h) from the ends of its edges.
#pragma once

#include "core/common/device.h"

namespace hk {

// Arrays have the receivers' entry, and then the senders'.
struct EdgeTable {
  const int64_t* given_ends[2];
  int64_t given, count;  // the edges past the given ones are loops at nodes 0, 1, ...
  int64_t nodes[2];
  int32_t *table, *offsets[2];

  HK_FN int64_t given_end(int side, int64_t id) const {
    return id < given ? given_ends[side][id] : id - given;
  }
  HK_FN bool has_node(int side, int64_t node) const {
    return uint64_t(node) < uint64_t(nodes[side]);
  }
  HK_FN int32_t* ends(int side) const { return table + side * count; }
  HK_FN int32_t* sorted_ids(int side) const { return table + (2 + 2 * side) * count; }
  HK_FN int32_t* sorted_others(int side) const { return sorted_ids(side) + count; }
};

// On CUDA: checks and writes the table's first two rows.
struct CopyEnds : EdgeTable {};

// On CUDA: writes the rest, from a stable sort of each of those rows.
struct FinishTable : EdgeTable {
  const int32_t* sorted_ends[2];
  const int64_t* orders[2];
};

namespace cuda {
__attribute__((weak)) void run(const Device&, const CopyEnds&);
__attribute__((weak)) void run(const Device&, const FinishTable&);
}  // namespace cuda

}  // namespace hk
