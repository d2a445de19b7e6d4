// On a dense graph, sums of the senders' rows and their gradients are matrix products, one for each
// graph and head. Threads take blocks of rows. Bound by multiply-adds.
#pragma once

#include "core/graph/loops.h"
#include "core/simd/product.h"
#include "ops/aggregate/args.h"

namespace hk::HK_TARGET {

// A matrix for each graph and head.
template <class T>
struct Matrices {
  Matrix<T> first;
  int64_t graph_stride, head_stride;

  // [receivers, senders], from [edges, heads].
  static Matrices of_edges(const Weighted& args, T* data) {
    const int64_t row = args.edges.columns * args.heads;
    return {{data, row, args.heads}, args.edges.rows * row, 1};
  }
  // [nodes, the head's channels].
  static Matrices of_nodes(const Weighted& args, Side side, T* data, int64_t stride) {
    return {{data, stride, 1}, args.edges.nodes_per_graph(side) * stride, args.head_width};
  }

  Matrices transposed() const { return {first.transposed(), graph_stride, head_stride}; }
  Matrix<T> at(int64_t graph, int head) const {
    return {first.data + graph * graph_stride + head * head_stride, first.row_stride,
            first.column_stride};
  }
};

struct ProductSize {
  int64_t rows, depth, width;
};

template <class S>
Matrix<const S> by_columns(Matrix<const S> matrix, int64_t rows, int64_t columns, S* copy) {
  for (int64_t column = 0; column < columns; ++column) {
    const S *source = matrix.at(0, column), *coming = matrix.at(0, lesser(column + 8, columns - 1));
    for (int64_t row = 0; row < rows; row += 64 / sizeof(S))
      __builtin_prefetch(coming + row * matrix.row_stride);
    for (int64_t row = 0; row < rows; ++row)
      copy[column * rows + row] = source[row * matrix.row_stride];
  }
  return {copy, 1, rows};
}

// From [heads, count] to [count, heads].
template <class S>
__attribute__((noinline)) void interleave_heads(const S* planes, int64_t count, int heads, S* out) {
  using V = Pack<S>;
  constexpr int kPart = kPartLanes<V>;
  int64_t k = 0;
  // With too few heads to fill a part, a pack's store goes a little past its last record.
  for (; k + kLanes<V> + (heads < kPart) <= count; k += kLanes<V>) {
    for (int next = 0; next < heads; next += kPart) {
      const int head = clamp(next, 0, heads - kPart);
      V fields[kPart];
      HK_UNROLL
      for (int f = 0; f < kPart; ++f)
        fields[f] = load<V>(planes + lesser(head + f, heads - 1) * count + k);
      store_records<kPart>(out + k * heads + head, heads, fields);
    }
  }
  for (; k < count; ++k) {
    HK_ROLLED
    for (int head = 0; head < heads; ++head) out[k * heads + head] = planes[head * count + k];
  }
}

// out = left * right / divisor. Precondition: the divisor is 1 unless rows of `out` are contiguous.
template <class L, class R, class T>
void multiply_each(const Device& device, const Weighted& args, ProductSize size,
                   Matrices<const L> left, Matrices<const R> right, Matrices<T> out,
                   Compute<T> divisor = 1) {
  using S = Compute<T>;
  constexpr bool kWidens = !std::is_same_v<L, S>;
  constexpr int64_t kWorkPerThread = 1 << 19, kCacheBytes = 1 << 18, kRows = Panel<S>::kRows;
  const int64_t rows = size.rows, depth = size.depth, width = size.width;
  const int64_t graphs = args.edges.receivers / args.edges.rows;
  const double work = 1.0 * graphs * args.heads * rows * depth * (width + 8);
  const int64_t threads = clamp<double>(work / kWorkPerThread, 1, thread_count());
  // A result [rows, width, heads] is found a head at a time, and then interleaved.
  const int64_t planes = out.first.column_stride > 1 ? args.heads : divisor != 1;
  const int64_t in_cache =
      clamp(kCacheBytes / int64_t{sizeof(S)} / (depth + planes * width + 1), 8 * kRows, 32 * kRows);
  const int64_t shared_out = threads > 1 ? ceil_div(rows, ceil_div(4 * threads, graphs)) : rows;
  const int64_t block = round_up(even_block(rows, lesser(in_cache, shared_out)), kRows);
  const int64_t blocks = ceil_div(rows, block), tasks = graphs * blocks;

  // Columns of a wide matrix would each lie on a page of their own.
  const bool gathers = left.first.column_stride * depth * sizeof(S) > kCacheBytes / 2 &&
                       left.first.column_stride > left.first.row_stride;
  const int64_t panel_values = depth * Panel<S>::kColumns;
  const int64_t copy_values = (kWidens || gathers) * block * depth;
  const int64_t own_values = round_up(panel_values + copy_values + planes * block * width, 16);
  const Allocation scratch(device, threads * own_values * sizeof(S));
  parallel_for(threads, 1, [&](int64_t first_turn, int64_t last_turn) {
    S* const memory = scratch.as<S>() + first_turn * own_values;
    for (int64_t task = tasks * first_turn / threads; task < tasks * last_turn / threads; ++task) {
      const int64_t graph = quotient(task, blocks), row = (task - graph * blocks) * block;
      const int64_t count = lesser(block, rows - row);
      S *const copy = memory + panel_values, *const staged = copy + copy_values;
      for (int head = 0; head < args.heads; ++head) {
        const Matrix<const L> given = left.at(graph, head).from(row, 0);
        Matrix<const S> factor{copy, depth, 1};
        if constexpr (kWidens) {
          for (int64_t r = 0; r < count; ++r) convert(given.at(r, 0), copy + r * depth, depth);
        } else {
          factor = gathers ? by_columns(given, count, depth, copy) : given;
        }
        const Matrix<T> target = out.at(graph, head).from(row, 0);
        const Matrix<S> sums{staged + (planes > 1) * head * count * width, width, 1};
        for (int64_t first = 0; first < width; first += Panel<S>::kColumns) {
          const Panel<S> panel(first, width, depth, reinterpret_cast<Pack<S>*>(memory));
          panel.fill(right.at(graph, head));
          planes ? panel.multiply(factor, count, sums) : panel.multiply(factor, count, target);
        }
        for (int64_t r = 0; divisor != 1 && r < count; ++r) {
          for_channels<S>(width, [&](int64_t c, auto lanes) {
            store(target.at(r, 0) + c, load<decltype(lanes)>(sums.at(r, 0) + c) / divisor);
          });
        }
      }
      if constexpr (std::is_same_v<T, S>) {
        if (planes > 1)
          interleave_heads(staged, count * width, args.heads, out.at(graph, 0).at(row, 0));
      }
    }
  });
}

// With few nodes, copying a panel costs more than it saves, and hubs must be split.
inline bool suits_products(const Weighted& args) {
  const Edges& edges = args.edges;
  return !edges.packed && !args.values_per_edge && edges.count > 0 &&
         lesser(edges.rows, edges.columns) >= (args.head_width < 4 ? 8 : 4) &&
         !hubs_of(edges, Side::receiver).pieces && !hubs_of(edges, Side::sender).pieces;
}

template <class T>
void sum_by_products(const Device& device, const WeightedSum& args) {
  using S = Compute<T>;
  const Side other = args.side == Side::receiver ? Side::sender : Side::receiver;
  const auto weights = Matrices<const S>::of_edges(args, static_cast<const S*>(args.weights));
  multiply_each(
      device, args,
      {args.edges.nodes_per_graph(args.side), args.edges.nodes_per_graph(other), args.head_width},
      args.side == Side::receiver ? weights : weights.transposed(),
      Matrices<const T>::of_nodes(args, other, args.values.row<T>(0), args.values.stride),
      Matrices<T>::of_nodes(args, args.side, static_cast<T*>(args.output),
                            args.heads * args.head_width),
      args.mean ? args.edges.nodes_per_graph(other) : 1);
}

template <class T>
void weights_grad_by_products(const Device& device, const WeightedSumGrad& args) {
  using S = Compute<T>;
  const auto of_nodes = [&](Side side, Rows rows) {
    return Matrices<const T>::of_nodes(args, side, rows.row<T>(0), rows.stride);
  };
  multiply_each(device, args, {args.edges.rows, args.head_width, args.edges.columns},
                of_nodes(Side::receiver, args.grad),
                of_nodes(Side::sender, args.values).transposed(),
                Matrices<S>::of_edges(args, static_cast<S*>(args.weights_grad)));
}

}  // namespace hk::HK_TARGET
