// DTW with the frames of x in registers and costs computed on the way (see wavefront.cuh). The
// groups of a warp take consecutive x series and share one y, so its loads hit the same lines.
// Warps stay resident and draw tasks from a counter. Bound by instruction issue: a cell with one
// channel is a subtraction, a multiply-add and a three-way minimum.
#include "core/common/launch.cuh"
#include "ops/dtw/wavefront.cuh"

namespace hk::cuda {
namespace {

constexpr int kThreads = 128, kWarps = kThreads / kWarp;

// For Least to Most channels; those missing are zero.
template <class S, int Least, int Most, int Rows>
struct DifferenceCosts {
  static constexpr int kRows = Rows, kChannels = Most;
  static constexpr bool kIdleLanesMayLoad = true;
  struct Column {
    S values[Most];
  };
  const S *x, *y;
  int channels;
  Metric metric;
  const S* cursor = nullptr;
  int loaded_row = -1;
  Column rows[Rows] = {};

  __device__ int64_t stride() const { return Least == Most ? Most : channels; }
  __device__ Column frame(const S* values) const {
    Column column;
    HK_UNROLL
    for (int d = 0; d < Most; ++d)
      column.values[d] = d < Least || d < channels ? __ldg(values + d) : 0;
    return column;
  }
  __device__ void load_rows(int row, int length) {
    if (row == loaded_row) return;  // a single strip keeps its rows from one y to the next
    loaded_row = row;
    HK_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = frame(x + lesser(row + r, length - 1) * stride());
  }
  __device__ void seek(int column) { cursor = y + column * stride(); }
  __device__ Column load_next() { return frame((cursor += stride()) - stride()); }
  __device__ Column unreachable() const { return {{infinity<S>()}}; }
  template <bool General>
  __device__ S cost(const Column& column, int r) const {
    S sum = 0;
    HK_UNROLL
    for (int d = 0; d < Most; ++d) {
      const S difference = rows[r].values[d] - column.values[d];
      const S term = General && metric == Metric::manhattan ? std::abs(difference)
                                                            : channel_cost<false>(difference);
      sum = d == 0 ? term : sum + term;
    }
    return General && metric == Metric::euclidean ? square_root(sum) : sum;
  }
};

struct Plan {
  LaneGroups groups;
  int64_t warps;
  int64_t seam_values;  // a warp's; 0 if one strip is enough
  int64_t y_run;        // y series in a task
  double cost = INFINITY;
};

template <class S, class Costs, StepKind Kind>
__global__ void __launch_bounds__(kThreads, Costs::kChannels * sizeof(S) <= 32 ? 3 : 2)
    align_pairs(const __grid_constant__ CudaJob<S> job, Plan plan, S* seams,
                unsigned long long* next_task) {
  const DtwMatrix& args = job.args;
  const int64_t warp = global_thread() / kWarp, runs = ceil_div(args.y.count, plan.y_run);
  const int per_warp = plan.groups.per_warp(), group = plan.groups.group();
  S* seam = seams + warp * plan.seam_values + per_warp + group;
  const int seam_stride = plan.seam_values ? per_warp : 0;
  while (warp < plan.warps) {
    const int64_t task = from_first_lane(lane_index() == 0 ? atomicAdd(next_task, 1ULL) : 0);
    const int64_t tile = quotient(task, runs), first_x = tile * per_warp, x = first_x + group;
    if (first_x >= args.x.count) return;
    const int rows = group < per_warp && x < args.x.count ? job.x[x].length : 0;
    const int warp_rows = group_max(rows);
    Costs costs{static_cast<const S*>(args.x.values) + x * args.x.time * args.channels, nullptr,
                args.channels, args.metric};

    const int64_t first_y = (task - tile * runs) * plan.y_run;
    const int64_t end_y = lesser(first_y + plan.y_run, args.y.count);
    for (int64_t y = args.symmetric ? greater(first_y, first_x) : first_y; y < end_y; ++y) {
      costs.y = static_cast<const S*>(args.y.values) + y * args.y.time * args.channels;
      const int columns = job.y[y].length;
      const Band band =
          Band::of(Kind != StepKind::plain ? args.radius : Recurrence::kNoBand, rows, columns);
      sweep_rows<Kind>(costs, Alignment<S>{args, rows, columns, band, seam, seam_stride},
                       plan.groups, 0, warp_rows, [&](S total) {
                         if (!args.symmetric || x <= y)
                           write_result(args, x, y, job.x[x], job.y[y], total);
                       });
    }
  }
}

// Tries every group size against a count of issued instructions. Large groups waste steps filling
// the wavefront and cells outside a band; small ones need more strips, more pairs and more seams.
template <class S, class Costs>
Plan best_plan(const Device& device, const DtwMatrix& args, int64_t resident_warps) {
  constexpr double kStepInstructions = Costs::kRows * (4 * Costs::kChannels + 2) + 16;
  constexpr double kStripInstructions = 120 + 3 * Costs::kRows * Costs::kChannels;
  constexpr double kSeamInstructions = 12;
  // Seams that outgrow the cache go through memory, which moves about 3 bytes for each instruction.
  constexpr double kSeamTraffic = 4 * sizeof(S) / 3.0;
  const double saturating_warps = 6 * multiprocessors(device);  // with fewer, latency sets the pace
  const int64_t cache_bytes = attribute_of(device, cudaDevAttrL2CacheSize);
  const Band band = Band::of(args.radius, args.x.time, args.y.time);
  Plan best;
  for (int size = 1; size <= kWarp; ++size) {
    Plan plan{{size}};
    const int per_warp = plan.groups.per_warp();
    const int64_t height = size * Costs::kRows, strips = ceil_div(args.x.time, height);
    const int64_t columns = lesser<int64_t>(args.y.time, height + band.high - band.low);
    const int64_t pairs = ceil_div(args.x.count, per_warp) * args.y.count;
    plan.seam_values = strips > 1 ? int64_t{args.y.time + 1} * per_warp : 0;
    const int64_t fit = args.memory_limit / (plan.seam_values * sizeof(S) + 1);
    plan.warps = clamp<int64_t>(lesser(fit, pairs), 1, resident_warps);
    plan.y_run = clamp<int64_t>(pairs / (32 * plan.warps), 1, 16);
    const bool cached = plan.warps * columns * per_warp * int64_t{sizeof(S)} <= cache_bytes / 2;
    const double seam =
        strips == 1 ? 0 : kSeamInstructions + (cached ? 0 : kSeamTraffic * per_warp);
    const double strip =
        (ceil_div(columns, 2) + size - 1) * (kStepInstructions + seam) + kStripInstructions;
    plan.cost = strips * strip * pairs / plan.warps * greater<double>(plan.warps, saturating_warps);
    if (plan.cost < best.cost) best = plan;
  }
  return best;
}

// Runs the best of the kernels with these numbers of rows a lane.
template <class S, StepKind Kind, int Least, int Most, int... Rows>
void run_best(const Device& device, const CudaJob<S>& job) {
  Plan plan;
  void (*kernel)(CudaJob<S>, Plan, S*, unsigned long long*) = nullptr;
  const auto consider = [&](auto costs) {
    using Costs = decltype(costs);
    const auto candidate = align_pairs<S, Costs, Kind>;
    const Plan option = best_plan<S, Costs>(device, job.args,
                                            resident_blocks(device, candidate, kThreads) * kWarps);
    if (option.cost < plan.cost) plan = option, kernel = candidate;
  };
  (consider(DifferenceCosts<S, Least, Most, Rows>{}), ...);

  const Allocation seams(device, plan.warps * plan.seam_values * sizeof(S));
  const Allocation counter(device, sizeof(unsigned long long));
  launch(device, kernel, grid_covering(plan.warps * kWarp, kThreads), job, plan, seams.as<S>(),
         zeroed_counter(device, counter));
}

template <StepKind Kind>
void run_default_steps(const Device& device, const CudaJob<float>& job) {
  const int channels = job.args.channels;
  if (channels == 1) {
    // With these, few rows are padding at any length. A band is better followed by short strips.
    if constexpr (Kind == StepKind::plain)
      return run_best<float, Kind, 1, 1, 32, 27, 23, 17>(device, job);
    if constexpr (Kind == StepKind::banded)
      return run_best<float, Kind, 1, 1, 32, 26, 12>(device, job);
  }
  if (channels == 2) return run_best<float, Kind, 2, 2, 16>(device, job);
  if (channels <= 4) return run_best<float, Kind, 3, 4, 12>(device, job);
  if (channels <= 6) return run_best<float, Kind, 5, 6, 8>(device, job);
  if (channels <= 8) return run_best<float, Kind, 7, 8, 8>(device, job);
  if (channels <= 12) return run_best<float, Kind, 9, 12, 4>(device, job);
  run_best<float, Kind, 13, 16, 4>(device, job);
}

}  // namespace

bool has_few_channels(const DtwMatrix& args) {
  return args.channels <= (args.dtype == DType::float64 ? 8 : 16);
}

template <class S>
void run_few_channels(const Device& device, const CudaJob<S>& job) {
  constexpr StepKind kGeneral = StepKind::general;
  const int channels = job.args.channels;
  // float64 has only the general kernels, as arithmetic bounds it either way.
  if constexpr (kIsFloat<S>) {
    if (step_kind(job.args) == StepKind::plain)
      return run_default_steps<StepKind::plain>(device, job);
    if (step_kind(job.args) == StepKind::banded)
      return run_default_steps<StepKind::banded>(device, job);
    if (channels > 8) return run_best<S, kGeneral, 9, 16, 4>(device, job);
  }
  if (channels == 1) return run_best<S, kGeneral, 1, 1, kIsFloat<S> ? 16 : 8>(device, job);
  if (channels <= 4) return run_best<S, kGeneral, 2, 4, kIsFloat<S> ? 8 : 4>(device, job);
  run_best<S, kGeneral, 5, 8, 4>(device, job);
}

template void run_few_channels(const Device&, const CudaJob<float>&);
template void run_few_channels(const Device&, const CudaJob<double>&);

}  // namespace hk::cuda
