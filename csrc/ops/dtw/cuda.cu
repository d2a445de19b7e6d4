// Summarises each series, then hands over to the kernel that suits the job.
#include "core/common/launch.cuh"
#include "ops/dtw/split.cuh"

namespace hk::cuda {
namespace {

__global__ void find_centre(SeriesBatch batch, int channels, float* centre) {
  if (global_thread() < channels)
    centre[global_thread()] = centre_of<float>(batch, channels, global_thread());
}

// A block per series, sized to it. Bound by reading the values once.
template <class S>
__global__ void __launch_bounds__(1024) summarize(Recurrence rule, SeriesBatch batch, int channels,
                                                  const S* centre, Summary<S>* summaries) {
  Summary<S> summary = start_summary<S>(batch, blockIdx.x);
  const S* values =
      static_cast<const S*>(batch.values) + int64_t{blockIdx.x} * batch.time * channels;
  for (int64_t i = threadIdx.x; i < int64_t{summary.length} * channels; i += blockDim.x) {
    summary.taint += taint_of(values[i]);
    const S offset = centre ? values[i] - centre[i - quotient(i, channels) * channels] : 0;
    summary.energy += offset * offset;
  }
  summary = {summary.length, group_sum(summary.taint), group_sum(summary.energy)};
  auto* of_warps = reinterpret_cast<Summary<S>*>(shared_memory);
  if (lane_index() == 0) of_warps[threadIdx.x / kWarp] = summary;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) {
    summary.taint += of_warps[warp].taint;
    summary.energy += of_warps[warp].energy;
  }
  summaries[blockIdx.x] = {summary.length, final_taint(rule, summary.taint), summary.energy};
}

template <class S>
void run_typed(const Device& device, const DtwMatrix& given) {
  const bool few = has_few_channels(given);
  const bool products = !few && kIsFloat<S> && given.metric != Metric::manhattan &&
                        given.channels <= kMostProductChannels;
  const Allocation centre_memory(device, products * given.channels * sizeof(S));
  S* centre = products ? centre_memory.as<S>() : nullptr;
  if constexpr (kIsFloat<S>) {
    launch(device, find_centre, grid_covering(products * given.channels, kWarp), given.y,
           given.channels, centre);
  }

  // A warp's groups take different x series, so x should not be the side with only a few.
  const DtwMatrix args = !given.open() && given.x.count < lesser<int64_t>(kWarp, given.y.count)
                             ? given.exchanged()
                             : given;
  const Allocation summaries(device,
                             (args.x.count + !args.symmetric * args.y.count) * sizeof(Summary<S>));
  const auto summarized = [&](const SeriesBatch& batch, int64_t first) {
    const int warps = clamp<int64_t>(int64_t{batch.time} * args.channels / (8 * kWarp), 1, 32);
    const Grid grid{batch.count, warps * kWarp, static_cast<int>(warps * sizeof(Summary<S>))};
    launch(device, summarize<S>, grid, Recurrence(args), batch, args.channels, centre,
           summaries.as<Summary<S>>() + first);
    return summaries.as<Summary<S>>() + first;
  };
  const Summary<S>* of_x = summarized(args.x, 0);
  const CudaJob<S> job{args, of_x, args.symmetric ? of_x : summarized(args.y, args.x.count)};
  if (few) return run_few_channels(device, job);
  if constexpr (kIsFloat<S>) {
    if (products && !try_fused(device, job, centre)) run_stored(device, job, centre);
  }
  run_differences(device, job, products);
}

}  // namespace

void run(const Device& device, const DtwMatrix& args) {
  with_compute_type(args.dtype, [&](auto scalar) { run_typed<decltype(scalar)>(device, args); });
}

}  // namespace hk::cuda
