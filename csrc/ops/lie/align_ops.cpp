// The alignment of point sets, as a series of record maps (see align.h).
#include "ops/lie/sets.h"

namespace hk {
namespace {

using Step = AlignMap::Step;
using Three = std::tuple<Tensor, Tensor, Tensor>;

RecordTensor point_sets(const Tensor& points, const char* name) {
  HK_CHECK(points.dim() >= 2, name, ": expected shape [..., points, 3], got ", describe(points));
  return vectors(points, name, 3);
}

struct Alignment {
  const DType dtype;
  const DeviceScope device;
  const RecordTensor source, target, weights;
  const SetMaps<Step> sets;

  Alignment(const Tensor& from, const Tensor& to, const Tensor& given_weights, bool scale)
      : dtype(floating_dtype(from, "source")),
        device(from),
        source(point_sets(from, "source")),
        target(point_sets(to, "target")),
        weights(scalars(given_weights, "weights", source)),
        sets{device, dtype, broadcast_batch({source, target, weights}),
             [this, scale](MapCall& call, Step step) {
               const auto launch = [&](const RecordMap& map) {
                 dispatch(device, AlignMap{step, map});
               };
               return call.run(launch, {rounding_of(dtype), scale});
             }} {
    check_alike(to, "target", from, "source");
    const int64_t points = source.batch().back();
    HK_CHECK(points > 0, "source: expected at least one point, got ", describe(from));
    HK_CHECK(target.batch().back() == points, "target: expected ", points,
             " points like source, got ", describe(to));
    HK_CHECK(sets.batch.back() == points, "weights: expected one for each of ", points,
             " points, got ", describe(given_weights));
  }
};

// The pose with the scale in its last corner, and the sums that the backward pass needs.
Three se3_align(const Tensor& source, const Tensor& target, const Tensor& weights, bool scale) {
  const Alignment in(source, target, weights, scale);
  const auto& sets = in.sets;
  const RecordTensor centres =
      sets.summed(Step::centres, {in.source, in.target, in.weights}, AlignMap::kCentres);
  const RecordTensor moments =
      sets.summed(Step::moments, {in.source, in.target, in.weights, centres}, AlignMap::kMoments);
  const RecordTensor fit = sets.per_set(Step::fit, {centres, moments}, {4, 4}, in.dtype);
  return {sets.result(fit), sets.result(centres), sets.result(moments)};
}

Three se3_align_backward(const Tensor& grad, const Tensor& source, const Tensor& target,
                         const Tensor& weights, bool scale, const Tensor& centres,
                         const Tensor& moments, int64_t wanted) {
  const Alignment in(source, target, weights, scale);
  const auto& sets = in.sets;
  check_alike(grad, "grad", source, "source");
  check_alike(moments, "moments", centres, "centres");
  scalars(centres, "centres", in.source);
  const RecordTensor slopes = sets.per_set(
      Step::fit_grad,
      {sets.given(centres, "centres", {AlignMap::kCentres}),
       sets.given(moments, "moments", {AlignMap::kMoments}), sets.given(grad, "grad", {4, 4})},
      {AlignMap::kSlopes}, compute_dtype(in.dtype));
  const auto found =
      sets.gradients(Step::gradients, {in.source, in.target, in.weights, slopes}, 3, wanted);
  return {found[0], found[1], found[2]};
}

void implement(Library& m) {
  m.impl("se3_align", TORCH_BOX(&se3_align));
  m.impl("se3_align_backward", TORCH_BOX(&se3_align_backward));
}

}  // namespace

#define HK_ALIGN_SCHEMA "Tensor source, Tensor target, Tensor weights, bool scale"

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("se3_align(" HK_ALIGN_SCHEMA ") -> (Tensor, Tensor, Tensor)");
  m.def("se3_align_backward(Tensor grad, " HK_ALIGN_SCHEMA
        ", Tensor centres, Tensor moments, int wanted) -> (Tensor, Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
