// Matrices in memory, and their products, for kernels that are made of several steps.
#pragma once

#include <list>

#include "core/common/device.h"

namespace hk::HK_TARGET {

// A matrix whose rows may be parts of wider ones.
template <class S>
struct Block {
  S* data = nullptr;
  int64_t rows = 0, columns = 0, stride = 0;

  static Block of(void* data, int64_t rows, int64_t columns) {
    return {static_cast<S*>(data), rows, columns, columns};
  }
  HK_FN S* operator[](int64_t row) const { return data + row * stride; }
  Block some_rows(int64_t first, int64_t count) const {
    return {data + first * stride, count, columns, stride};
  }
  Block some_columns(int64_t first, int64_t count) const {
    return {data + first, rows, count, stride};
  }
};

// The bitwise or of the blocks' addresses, strides and widths, in bytes.
template <class... S>
uintptr_t alignment_of(const Block<S>&... blocks) {
  return (
      (reinterpret_cast<uintptr_t>(blocks.data) | (blocks.stride | blocks.columns) * sizeof(S)) |
      ...);
}

// A factor of a product.
template <class S>
struct Factor : Block<S> {
  bool transposed;
  Factor(const Block<S>& block, bool transposed = false)
      : Block<S>(block), transposed(transposed) {}
};

template <class S>
Factor<S> transposed(const Block<S>& block) {
  return {block, true};
}

// out = left * right, or with `adds`, out += left * right.
template <class S>
struct Product {
  Block<S> out;
  Factor<S> left, right;
  bool adds = false;

  int64_t depth() const { return left.transposed ? left.rows : left.columns; }
};

// Deals out consecutive blocks of some memory.
template <class S>
class Blocks {
 public:
  explicit Blocks(void* memory) : next_(static_cast<S*>(memory)) {}
  Block<S> take(int64_t rows, int64_t columns) {
    next_ += rows * columns;
    return Block<S>::of(next_ - rows * columns, rows, columns);
  }

 private:
  S* next_;
};

// Deals out blocks that last as long as it does.
template <class S>
class Scratch {
 public:
  explicit Scratch(const Device& device) : device_(device) {}
  Block<S> take(int64_t rows, int64_t columns) {
    const Allocation& memory = memory_.emplace_back(device_, rows * columns * sizeof(S));
    return Block<S>::of(memory.as<S>(), rows, columns);
  }

  // The block itself, unless it has no memory.
  Block<S> present(const Block<S>& block) {
    return block.data ? block : take(block.rows, block.columns);
  }

 private:
  const Device& device_;
  std::list<Allocation> memory_;
};

}  // namespace hk::HK_TARGET
