// Matrix products on torch's threads. A task is one panel of columns of a band of rows, and is
// bound by its multiply-adds.
#pragma once

#include "core/common/block.h"
#include "core/simd/channels.h"
#include "core/simd/product.h"

namespace hk::HK_TARGET {

template <class S>
Matrix<const S> matrix_of(const Factor<S>& factor) {
  const Matrix<const S> matrix{factor.data, factor.stride, 1};
  return factor.transposed ? matrix.transposed() : matrix;
}

// One panel's width of a product. The depth is cut so that the panel stays in cache.
template <class S>
void multiply_panel(Matrix<const S> left, Matrix<const S> right, int64_t depth, Block<S> out,
                    bool adds) {
  constexpr int64_t kDepth = 288, kRows = 4 * Panel<S>::kRows, kColumns = Panel<S>::kColumns;
  Pack<S> memory[kDepth * Panel<S>::kPacks];
  const int64_t span = depth ? even_block(depth, kDepth) : 1;
  for (int64_t k = 0; k == 0 || k < depth; k += span, adds = true) {
    const Panel<S> panel(0, out.columns, lesser(span, depth - k), memory);
    panel.fill(right.from(k, 0));
    if (!adds) {
      panel.multiply(left.from(0, k), out.rows, Matrix<S>{out.data, out.stride, 1});
      continue;
    }
    for (int64_t first = 0; first < out.rows; first += kRows) {
      alignas(Pack<S>) S sums[kRows][kColumns];
      const int64_t rows = lesser(kRows, out.rows - first);
      panel.multiply(left.from(first, k), rows, Matrix<S>{sums[0], kColumns, 1});
      for (int64_t row = 0; row < rows; ++row) {
        S* target = out[first + row];
        for_channels<S>(out.columns, [&](int64_t c, auto lanes) {
          store(target + c,
                load<decltype(lanes)>(target + c) + load<decltype(lanes)>(sums[row] + c));
        });
      }
    }
  }
}

template <class S>
void multiply(const Device&, const Product<S>& product) {
  constexpr int64_t kMostRows = 384, kMultiplyAddsPerThread = 1 << 19,
                    kColumns = Panel<S>::kColumns;
  const Block<S> out = product.out;
  if (out.rows == 0 || out.columns == 0) return;
  const Matrix<const S> left = matrix_of(product.left), right = matrix_of(product.right);
  const int64_t panels = ceil_div(out.columns, kColumns), depth = product.depth();
  // Each band of rows copies the right factor anew, so there are as few as keep the threads busy.
  const int64_t threads =
      clamp<int64_t>(out.rows * out.columns * depth / kMultiplyAddsPerThread, 1, thread_count());
  int64_t bands = ceil_div(out.rows, kMostRows);
  while (bands * panels % threads && bands * panels < 4 * threads) ++bands;
  const int64_t rows = round_up(ceil_div(out.rows, bands), Panel<S>::kRows);
  const int64_t tasks = ceil_div(out.rows, rows) * panels;
  parallel_for(tasks, ceil_div(tasks, threads), [&](int64_t task, int64_t end) {
    for (; task < end; ++task) {
      const int64_t row = task / panels * rows, column = task % panels * kColumns;
      multiply_panel(left.from(row, 0), right.from(0, column), depth,
                     out.some_rows(row, lesser(rows, out.rows - row))
                         .some_columns(column, lesser(kColumns, out.columns - column)),
                     product.adds);
    }
  });
}

}  // namespace hk::HK_TARGET
