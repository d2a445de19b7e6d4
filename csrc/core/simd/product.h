// Matrix products on one thread. The right factor is copied a panel of columns at a time, so that
// it lies in order in cache, and a tile of the result stays in registers. The left factor is only
// ever broadcast, so it may have any strides.
#pragma once

#include "core/simd/outer_product.h"
#include "core/simd/records.h"

namespace hk::HK_TARGET {

template <class T>
struct Matrix {
  T* data;
  int64_t row_stride, column_stride;

  HK_FN T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  HK_FN Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  HK_FN Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// Some columns of a product `width` wide and `depth` deep. Its memory is [depth][kPacks] packs.
template <class S>
class Panel {
  using V = Pack<S>;

 public:
  static constexpr int kRows = 6, kPacks = kRegisters / 8, kColumns = kPacks * kLanes<V>;

  Panel(int64_t first, int64_t width, int64_t depth, V* memory)
      : first_(first),
        depth_(depth),
        memory_(memory),
        packs_(lesser<int64_t>(kPacks, ceil_div(width - first, kLanes<V>))),
        lanes_(lesser<int64_t>(kLanes<V>, width)),
        last_(lesser<int64_t>((packs_ - 1) * kLanes<V>, width - lanes_ - first)) {}

  template <class T>
  void fill(Matrix<const T> right) const {
    const int64_t depth = depth_;
    for (int p = 0; p < packs_; ++p) {
      const Matrix<const T> source = right.from(0, first_ + offset(p));
      V* const target = memory_ + p;
      int64_t k = 0;
      if (lanes_ == kLanes<V> && source.column_stride == 1) {
        for (; k < depth; ++k) target[k * kPacks] = load<V>(source.at(k, 0));
      }
      if constexpr (std::is_same_v<T, S>) {
        for (; source.column_stride == 0 && k < depth; ++k)
          target[k * kPacks] = splat<V>(*source.at(k, 0));
        constexpr int kPart = kPartLanes<V>;
        for (; lanes_ == kLanes<V> && source.row_stride == 1 && k + kPart <= depth; k += kPart) {
          V rows[kPart];
          load_records<kPart>(source.data + k, source.column_stride, rows);
          HK_UNROLL
          for (int row = 0; row < kPart; ++row) target[(k + row) * kPacks] = rows[row];
        }
      }
      for (int64_t row = k; row < depth; ++row) target[row * kPacks] = V{};
      for (int lane = 0; lane < lanes_; ++lane) {
        for (int64_t row = k; row < depth; ++row)
          store(reinterpret_cast<S*>(target + row * kPacks) + lane, load<S>(source.at(row, lane)));
      }
    }
  }

  // Writes this panel's columns of left * right.
  template <class T>
  void multiply(Matrix<const S> left, int64_t rows, Matrix<T> out) const {
    const bool whole_packs = lanes_ == kLanes<V> && out.column_stride == 1;
    if constexpr (std::is_same_v<T, S>) {
      if (whole_packs) return tiles(left, rows, out.at(0, first_), out.row_stride, last_);
    }
    constexpr int kBatch = 4 * kRows;
    for (int64_t done = 0; done < rows; done += kBatch) {
      const int count = lesser<int64_t>(kBatch, rows - done);
      S sums[kBatch][kColumns];
      tiles(left.from(done, 0), count, sums[0], kColumns, (packs_ - 1) * kLanes<V>);
      for (int p = 0; p < packs_; ++p) {
        const Matrix<T> target = out.from(done, first_ + offset(p));
        for (int row = 0; whole_packs && row < count; ++row)
          store(target.at(row, 0), load<V>(sums[row] + p * kLanes<V>));
        for (int lane = 0; !whole_packs && lane < lanes_; ++lane) {
          for (int row = 0; row < count; ++row)
            store(target.at(row, lane), sums[row][p * kLanes<V> + lane]);
        }
      }
    }
  }

 private:
  // The last pack of a product overlaps the one before.
  int offset(int pack) const { return pack == packs_ - 1 ? last_ : pack * kLanes<V>; }

  template <int Rows = kRows, int Packs = kPacks>
  __attribute__((noinline)) void tiles(Matrix<const S> left, int64_t rows, S* out, int64_t stride,
                                       int64_t last) const {
    if constexpr (Packs > 1 && Rows == kRows) {
      if (packs_ < Packs) return tiles<Rows, Packs - 1>(left, rows, out, stride, last);
    }
    const V *const begin = memory_, *const end = begin + depth_ * kPacks;
    for (; rows >= Rows; rows -= Rows, left.data += Rows * left.row_stride) {
      V sums[Rows][Packs] = {};
      const S* column = left.data;
      for (const V* right = begin; right < end; right += kPacks, column += left.column_stride)
        add_outer_product(sums, column, left.row_stride, right, 1);
      HK_UNROLL
      for (int r = 0; r < Rows; ++r, out += stride) {
        HK_UNROLL
        for (int p = 0; p < Packs; ++p)
          store(out + (p == Packs - 1 ? last : p * kLanes<V>), sums[r][p]);
      }
    }
    if constexpr (Rows > 1) {
      if (rows) tiles<Rows - 1, Packs>(left, rows, out, stride, last);
    }
  }

  int64_t first_, depth_;
  V* memory_;
  int packs_, lanes_, last_;
};

}  // namespace hk::HK_TARGET
