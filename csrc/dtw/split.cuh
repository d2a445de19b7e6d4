// float32 products on float16 tensor cores. A centred frame is scaled by a power of two into
// float16's range and split into high + low; three of the four partial products then give the
// accuracy of float32.
#pragma once

#include "dtw/wavefront.cuh"

namespace hk::cuda {

struct alignas(8) FrameScale {
  float norm;   // squared, about the centre
  float scale;  // frame = centre + scale * (high + low)
};

// Computed by an aligned group of `size` lanes together.
__device__ __forceinline__ FrameScale frame_scale(const float* values, const float* centre,
                                                  int channels, int rank, int size) {
  float norm = 0;
  for (int d = rank; d < channels; d += size) norm += channel_cost<false>(values[d] - centre[d]);
  norm = group_sum(norm, size);
  return {norm, ldexpf(1, clamp(ilogbf(norm), -160, 128) / 2 - 14)};
}

struct SplitValue {
  Half high, low;
};

__device__ __forceinline__ SplitValue split_value(float centred, FrameScale frame) {
  const float value = centred * (1 / frame.scale);
  const Half high = value;
  return {high, value - static_cast<float>(high)};
}

__device__ __forceinline__ float product_cost(float product, FrameScale x, FrameScale y) {
  return fmaxf((x.norm + y.norm) - product * x.scale * (2 * y.scale), 0);
}

// For `cancelled`. The tensor cores' truncation grows with the depth of the sum, and so does this.
HK_FN float product_threshold(const DtwJob& args) {
  return clamp(args.channels / 18000.0f, 1.0f / 64, 1.0f / 4);
}

// A pair that must be done again from differences is marked by a negative result.
__device__ __forceinline__ void write_or_mark(const CudaJob<float>& job, int64_t x, int64_t y,
                                              float total) {
  const bool again = cancelled(job.args, job.x[x], job.y[y], total, product_threshold(job.args));
  write_result(job.args, x, y, job.x[x], job.y[y], again ? -1 : total);
}

// Runs the kernel of fused.cu, if it suits the job.
bool try_fused(const Device& device, const CudaJob<float>& job, const float* centre);

}  // namespace hk::cuda
