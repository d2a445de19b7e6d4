// The products of a linear layer on many rows. Threads take blocks of the result, and, for the
// weights' gradient, slices of the long depth. Bound by multiply-adds.
#include "core/simd/block_product.h"
#include "ops/product/args.h"

namespace hk::HK_TARGET {

void run(const Device& device, const MatrixProduct& args) {
  constexpr int64_t kBand = 384, kColumns = Panel<float>::kColumns, kLeastSlice = 2048,
                    kEnoughTasks = 64, kMultiplyAddsPerThread = 1 << 19;
  const Matrix<const float> left{args.left.data, args.left.row_stride, args.left.column_stride},
      right{args.right.data, args.right.row_stride, args.right.column_stride};
  const int64_t size = args.rows * args.columns, panels = ceil_div(args.columns, kColumns),
                blocks = ceil_div(args.rows, kBand) * panels;
  // Slices do not depend on the number of threads, so that the rounding does not either.
  const int64_t slices =
      clamp<int64_t>(args.depth / kLeastSlice, 1, ceil_div(kEnoughTasks, blocks));
  const Allocation others(device, (slices - 1) * size * sizeof(float));
  const auto result_of = [&](int64_t slice) {
    return slice ? others.as<float>() + (slice - 1) * size : args.output;
  };
  const int64_t work = size * args.depth / (slices * blocks) + 1;
  parallel_for(slices * blocks, ceil_div(kMultiplyAddsPerThread, work),
               [&](int64_t task, int64_t end) {
                 for (; task < end; ++task) {
                   const int64_t slice = task / blocks, row = task % blocks / panels * kBand,
                                 c = task % panels * kColumns;
                   const int64_t first = args.depth * slice / slices,
                                 last = args.depth * (slice + 1) / slices;
                   const auto band = Block<float>::of(result_of(slice), args.rows, args.columns)
                                         .some_rows(row, lesser(kBand, args.rows - row));
                   multiply_panel(left.from(row, first), right.from(first, c), last - first,
                                  band.some_columns(c, lesser(kColumns, args.columns - c)), false);
                 }
               });
  for (int64_t slice = 1; slice < slices; ++slice) {
    const float* part = result_of(slice);
    for (int64_t k = 0; k < size; ++k) args.output[k] += part[k];
  }
}

}  // namespace hk::HK_TARGET
