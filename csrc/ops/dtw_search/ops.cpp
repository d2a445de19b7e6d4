// One step of a pruned search; see args.h. hoikernels/ops/dtw/shortlist.py feeds it and ranks what
// it finds.
#include "core/common/tensor.h"
#include "ops/dtw/args.h"
#include "ops/dtw_search/args.h"

namespace hk {
namespace {

// Whether each candidate's values are in order, however far apart the candidates lie.
bool has_dense_series(const Tensor& series) {
  return (series.size(2) == 1 || series.stride(2) == 1) &&
         (series.size(1) == 1 || series.stride(1) == series.size(2));
}

void check_state(const Tensor& state, const char* name, const Shape& shape, ScalarType type,
                 const Tensor& queries) {
  check_same_device(state, name, queries, "queries");
  check_shape(state, name, shape);
  HK_CHECK(state.scalar_type() == type && state.is_contiguous(), name, ": expected contiguous ",
           describe(type), ", got ", describe(state));
}

std::tuple<Tensor, Tensor, Tensor> matches(
    const Tensor& given_queries, const Tensor& given_candidates, const Tensor& witness_costs,
    const Tensor& witness_indices, const OptionalTensor& excluded, int64_t first, int64_t spacing,
    std::optional<int64_t> radius, bool normalize, bool may_give_up, int64_t memory_limit) {
  const DeviceScope device(given_queries);
  DtwSearch args{};
  args.dtype = floating_dtype(given_queries, "queries");
  HK_CHECK(args.dtype == compute_dtype(args.dtype) && given_queries.dim() == 3,
           "queries: expected [count, time, channels] in float32 or float64, got ",
           describe(given_queries));
  const int64_t time = given_queries.size(1), channels = given_queries.size(2);
  HK_CHECK(time >= 1 && time < Recurrence::kMaxTime / 2 && channels >= 1 && channels <= 1 << 24,
           "query: expected 1 to ", Recurrence::kMaxTime / 2 - 1, " frames of 1 to ", 1 << 24,
           " channels, got ", time, " of ", channels);
  HK_CHECK(!radius || *radius >= 0, "radius: expected None or at least 0, got ", *radius);
  check_alike(given_candidates, "candidates", given_queries, "queries");
  args.query_count = given_queries.size(0);
  args.count = given_candidates.dim() ? given_candidates.size(0) : 0;
  check_shape(given_candidates, "candidates", {args.count, time, channels});
  args.k = witness_costs.dim() == 2 ? greater<int64_t>(witness_costs.size(1), 1) : 1;
  const ScalarType type = given_queries.scalar_type();
  check_state(witness_costs, "witness_costs", {args.query_count, args.k}, type, given_queries);
  check_state(witness_indices, "witness_indices", {args.query_count, args.k}, ScalarType::Long,
              given_queries);
  if (excluded)
    check_state(*excluded, "excluded", {args.query_count}, ScalarType::Long, given_queries);

  const Tensor queries = contiguous(device, given_queries);
  const Tensor candidates =
      has_dense_series(given_candidates) ? given_candidates : contiguous(device, given_candidates);
  args.queries = queries.data_ptr(), args.candidates = candidates.data_ptr();
  args.time = time, args.channels = channels;
  args.step = args.count > 1 ? candidates.stride(0) : channels;
  HK_CHECK(!normalize || args.slides(),
           "candidates: expected the windows of a stream, got a step of ", args.step, " values");
  args.banded = radius && *radius < time;
  args.radius = args.banded ? *radius : time - 1;
  args.normalize = normalize, args.may_give_up = may_give_up;
  args.first = first, args.spacing = spacing, args.memory_limit = memory_limit;
  args.excluded = excluded ? static_cast<const int64_t*>(excluded->data_ptr()) : nullptr;
  args.witness_costs = witness_costs.data_ptr();
  args.witness_indices = static_cast<int64_t*>(witness_indices.data_ptr());

  const Tensor costs = empty(device, {args.query_count, args.count}, type);
  const Tensor indices = empty(device, {args.query_count, args.count}, ScalarType::Long);
  const Tensor found = empty(device, {args.query_count}, ScalarType::Long);
  TORCH_ERROR_CODE_CHECK(aoti_torch_zero_(found.get()));
  args.costs = costs.data_ptr();
  args.indices = static_cast<int64_t*>(indices.data_ptr());
  args.found = static_cast<int64_t*>(found.data_ptr());
  if (args.query_count && args.count) dispatch(device, args);
  return {costs, indices, found};
}

void implement(Library& m) { m.impl("dtw_matches", TORCH_BOX(&matches)); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def(
      "dtw_matches(Tensor queries, Tensor candidates, Tensor(a!) witness_costs, "
      "Tensor(b!) witness_indices, Tensor? excluded, SymInt first, SymInt spacing, SymInt? radius, "
      "bool normalize, bool may_give_up, SymInt memory_limit) -> (Tensor, Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
