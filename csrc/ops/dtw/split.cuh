// float32 products on float16 tensor cores, which truncate as they add. A centred frame is scaled
// by a power of two to a length from 2^11 to 2^12, and split into a whole number `high` and the
// rest `low`. The sums of high * high are then whole numbers below about 2^24, and so are exact.
// The other terms, high * low + low * (high + low), are a thousand times smaller, and are summed
// first or apart.
#pragma once

#include "ops/dtw/wavefront.cuh"

namespace hk::cuda {

// With more, the whole numbers would be too small to carry the product.
constexpr int kMostProductChannels = 1 << 16;

struct alignas(8) FrameScale {
  float norm;   // squared, about the centre
  float scale;  // frame = centre + scale * (high + low)
};

struct SplitValue {
  Half high, low;
};

// Splits one frame, in an aligned group of `size` lanes that all make each call.
class FrameSplitter {
 public:
  // The frame has `present` channels, which is 0 for padding.
  __device__ __forceinline__ FrameSplitter(const float* values, const float* centre, int present,
                                           int rank, int size)
      : values_(values), centre_(centre), present_(present), size_(size) {
    float norm = 0;
    for (int d = rank; d < present; d += size) norm += channel_cost<false>(values[d] - centre[d]);
    scale_ = ldexpf(1, (clamp(ilogbf(group_sum(norm, size)), -160, 128) >> 1) - 11);
  }

  // Each channel must be taken once, by one lane.
  __device__ __forceinline__ SplitValue take(int d) {
    const float value = d < present_ ? (values_[d] - centre_[d]) * (1 / scale_) : 0;
    const Half high = rintf(value), low = value - static_cast<float>(high);
    const float whole = high, rest = low;
    whole_norm_ += whole * whole;
    rest_of_norm_ += rest * (2 * whole + rest);
    return {high, low};
  }

  // The norm is that of the values as they were split, so their rounding does not cancel either.
  __device__ __forceinline__ FrameScale finish() const {
    const float norm = group_sum(whole_norm_, size_) + group_sum(rest_of_norm_, size_);
    return {norm * scale_ * scale_, scale_};
  }

 private:
  const float *values_, *centre_;
  int present_, size_;
  float scale_, whole_norm_ = 0, rest_of_norm_ = 0;
};

__device__ __forceinline__ float product_cost(float product, FrameScale x, FrameScale y) {
  return fmaxf((x.norm + y.norm) - product * x.scale * (2 * y.scale), 0);
}

// A pair that must be done again from differences is marked by a negative result.
__device__ __forceinline__ void write_or_mark(const CudaJob<float>& job, int64_t x, int64_t y,
                                              float total) {
  const bool again = cancelled(job.args, job.x[x], job.y[y], total);
  write_result(job.args, x, y, job.x[x], job.y[y], again ? -1 : total);
}

// Runs the kernel of fused.cu, if it suits the job.
bool try_fused(const Device& device, const CudaJob<float>& job, const float* centre);

// Runs the kernels of stored.cu, which suit any job.
void run_stored(const Device& device, const CudaJob<float>& job, const float* centre);

}  // namespace hk::cuda
