// A thread takes one query and one candidate. All pairs get LB_Keogh first. The best pair of each
// slice of candidates is aligned, which gives witnesses, and then the pairs that those do not rule
// out. Pairs to align are listed on the device, so warps stay full and the host never waits.
// Bound by instruction issue, or by the latency of one alignment where few are left.
#include "core/common/launch.cuh"
#include "core/common/warp.cuh"
#include "ops/dtw_search/cascade.h"
#include "ops/dtw_search/witnesses.h"

namespace hk::cuda {
namespace {

constexpr int kAlignThreads = 64;
constexpr int64_t kLongestSlice = 256;

using Counter = unsigned long long;

template <class S>
struct Job : DtwSearch {
  S *envelopes, *band_table;
  S* bounds;      // of each pair; not finite for one that cannot match
  int64_t* list;  // of pairs to align
  Counter* listed;

  HK_FN int64_t pairs() const { return query_count * count; }
  // The kernels for all pairs are several times faster for each cell.
  HK_FN bool gives_up() const { return may_give_up && int64_t(*listed) > pairs() / 4; }
  HK_FN Query<S> query(int64_t index) const {
    return {*this, index, envelopes + 2 * index * size()};
  }
  HK_FN const S* frames_of(int64_t candidate) const {
    return static_cast<const S*>(candidates) + candidate * step;
  }
  HK_FN S limit(int64_t query) const {
    return limit_for(*this, Witnesses<S>(*this, query).bound());
  }
};

template <class S>
__global__ void envelope_kernel(Job<S> job) {
  const int64_t thread = global_thread(), query = quotient(thread, job.channels);
  if (thread < band_table_size(job)) job.band_table[thread] = band_table_entry<S>(job, thread);
  if (query < job.query_count) job.query(query).fill_envelope(job, thread - query * job.channels);
}

template <class S>
__global__ void bound_kernel(Job<S> job) {
  const int64_t pair = global_thread();
  if (pair >= job.pairs()) return;
  const int64_t index = quotient(pair, job.count), candidate = pair - index * job.count;
  const Query<S> query = job.query(index);
  S sum = job.excludes(index, candidate) ? INFINITY : 0;
  for (int d = 0; d < job.channels; ++d) {
    const Strided<const S> values{job.frames_of(candidate) + d, job.channels};
    const auto standardized =
        job.normalize ? Standardizer<S>::of(values, job.time) : Standardizer<S>::identity();
    for (int j = 0; j < job.time; ++j) {
      sum += query.column_cost(standardized(values[j]), int64_t{j} * job.channels + d,
                               j == 0 || j == job.time - 1);
    }
  }
  job.bounds[pair] = sum;
}

// Lists the pair with the least bound in each slice, if it may match.
template <class S>
__global__ void list_kernel(Job<S> job, int64_t slice, int64_t slices) {
  const int64_t query = quotient(global_thread(), slices);
  if (query >= job.query_count || job.found[query] < 0) return;
  const int64_t begin = (global_thread() - query * slices) * slice;
  S least = job.limit(query);
  int64_t best = -1;
  for (int64_t candidate = begin; candidate < lesser(begin + slice, job.count); ++candidate) {
    const int64_t pair = query * job.count + candidate;
    if (job.bounds[pair] <= least) least = job.bounds[pair], best = pair;
  }
  if (best >= 0) job.list[atomicAdd(job.listed, 1)] = best;
}

template <class S, bool Single>
__global__ void __launch_bounds__(kAlignThreads, 8) align_kernel(Job<S> job, S* scratch) {
  using Lanes = Cascade<S, kWarp, Single>;
  S* const own =
      scratch + (global_thread() - lane_index()) * Lanes::scratch_size(job) + lane_index();
  const int64_t listed = *job.listed, threads = int64_t{gridDim.x} * blockDim.x;
  if (job.gives_up()) return;
  for (int64_t item = global_thread(); item < listed; item += threads) {
    const int64_t pair = job.list[item], query = quotient(pair, job.count);
    const int64_t candidate = pair - query * job.count;
    for (int64_t i = 0; i < job.size(); ++i) own[i * kWarp] = job.frames_of(candidate)[i];
    Lanes cascade(job, job.query(query), job.band_table, own);
    if (job.normalize) cascade.standardize();
    const S limit = job.limit(query);
    if (!(cascade.bound_by_columns() + cascade.bound_by_rows() <= limit)) continue;
    const S cost = cascade.cost(limit);
    job.bounds[pair] = INFINITY;  // so that it is not listed again
    if (!(cost <= limit)) continue;
    const int64_t place =
        query * job.count + atomicAdd(reinterpret_cast<Counter*>(job.found + query), 1);
    static_cast<S*>(job.costs)[place] = cost;
    job.indices[place] = job.first + candidate;
  }
}

template <class S>
__global__ void witness_kernel(Job<S> job) {
  const int64_t query = global_thread();
  if (query >= job.query_count) return;
  const S* const costs = static_cast<S*>(job.costs) + query * job.count;
  const int64_t* const indices = job.indices + query * job.count;
  if (job.gives_up()) job.found[query] = -1;
  const int64_t found = job.found[query];
  Witnesses<S> witnesses(job, query);
  for (int64_t i = 0; i < found; ++i) witnesses.offer(costs[i], indices[i]);
}

template <class S>
void search(const Device& device, const DtwSearch& args) {
  const int64_t pairs = args.query_count * args.count;
  const Allocation envelopes(device, 2 * args.query_count * args.size(), args.dtype),
      band_table(device, band_table_size(args), args.dtype), bounds(device, pairs, args.dtype),
      list(device, pairs * sizeof(int64_t)), listed(device, sizeof(Counter));
  const Job<S> job{args,           envelopes.as<S>(),  band_table.as<S>(),
                   bounds.as<S>(), list.as<int64_t>(), listed.as<Counter>()};
  const int64_t preparing =
      greater<int64_t>(args.query_count * args.channels, band_table_size(args));
  launch(device, envelope_kernel<S>, grid_covering(preparing, kWarp), job);
  launch(device, bound_kernel<S>, grid_covering(pairs), job);

  const auto align = args.channels == 1 ? align_kernel<S, true> : align_kernel<S, false>;
  const int64_t block_bytes =
      kAlignThreads * Cascade<S, kWarp, false>::scratch_size(args) * sizeof(S);
  const int64_t blocks =
      clamp<int64_t>(lesser(args.memory_limit / block_bytes, ceil_div(pairs, kAlignThreads)), 1,
                     resident_blocks(device, align, kAlignThreads));
  const Allocation scratch(device, blocks * block_bytes);
  for (const int64_t slice :
       {clamp<int64_t>(args.count / (4 * args.k), 1, kLongestSlice), int64_t{1}}) {
    const int64_t slices = ceil_div(args.count, slice);
    zeroed_counter(device, listed);
    launch(device, list_kernel<S>, grid_covering(args.query_count * slices), job, slice, slices);
    launch(device, align, {blocks, kAlignThreads}, job, scratch.as<S>());
    launch(device, witness_kernel<S>, grid_covering(args.query_count, kWarp), job);
  }
}

}  // namespace

void run(const Device& device, const DtwSearch& args) {
  with_compute_type(args.dtype, [&](auto scalar) { search<decltype(scalar)>(device, args); });
}

}  // namespace hk::cuda
