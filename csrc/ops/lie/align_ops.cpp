// The alignment of point sets, as a series of record maps (see align_steps.h).
#include "ops/lie/sets.h"

namespace hk {
namespace {

using Step = AlignMap::Step;
using Three = std::tuple<Tensor, Tensor, Tensor>;

RecordTensor point_sets(const Tensor& points, const char* name) {
  HK_CHECK(points.dim() >= 2, name, ": expected shape [..., points, 3], got ", describe(points));
  return vectors(points, name, 3);
}

// The sums over each set, which the fit and its derivatives start from.
struct Sums {
  RecordTensor centres, moments;
};

// The checked arguments of one call. `sets` runs its steps, and `along` their tangents.
struct Alignment {
  const DType dtype;
  const DeviceScope device;
  const RecordTensor source, target, weights;
  const SetMaps<Step> sets, along;

  Alignment(const Tensor& from, const Tensor& to, const Tensor& given_weights, bool scale)
      : dtype(floating_dtype(from, "source")),
        device(from),
        source(point_sets(from, "source")),
        target(point_sets(to, "target")),
        weights(scalars(given_weights, "weights", source)),
        sets(maps(scale, false)),
        along(maps(scale, true)) {
    check_alike(to, "target", from, "source");
    const int64_t points = source.batch().back();
    HK_CHECK(points > 0, "source: expected at least one point, got ", describe(from));
    HK_CHECK(target.batch().back() == points, "target: expected ", points,
             " points like source, got ", describe(to));
    HK_CHECK(sets.batch.back() == points, "weights: expected one for each of ", points,
             " points, got ", describe(given_weights));
  }

  SetMaps<Step> maps(bool scale, bool along_tangents) const {
    const auto run = [this, scale, along_tangents](MapCall& call, Step step) {
      const auto launch = [&](const RecordMap& map) {
        const AlignMap args{step, map};
        along_tangents ? dispatch(device, AlignTangent{args}) : dispatch(device, args);
      };
      return call.run(launch, {rounding_of(dtype), scale});
    };
    return {device, dtype, broadcast_batch({source, target, weights}), run};
  }

  Sums sums() const {
    const auto centres = sets.summed(Step::centres, {source, target, weights}, AlignMap::kCentres);
    return {centres,
            sets.summed(Step::moments, {source, target, weights, centres}, AlignMap::kMoments)};
  }

  RecordTensor fit_grad(const Tensor& grad) const {
    check_alike(grad, "grad", source.tensor, "source");
    return sets.given(grad, "grad", {4, 4});
  }

  RecordTensor slopes(const Sums& at, const RecordTensor& grad) const {
    return sets.per_set(Step::fit_grad, {at.centres, at.moments, grad}, {AlignMap::kSlopes},
                        compute_dtype(dtype));
  }
};

// Tangents of the arguments, and those of the sums that follow from them.
struct Motion {
  const RecordTensor source, target, weights, centres, moments;

  Motion(const Alignment& in, const Sums& at, const Tensor& of_source, const Tensor& of_target,
         const Tensor& of_weights)
      : source(tangent_of(in.source, of_source)),
        target(tangent_of(in.target, of_target)),
        weights(tangent_of(in.weights, of_weights)),
        centres(in.along.summed(Step::centres,
                                {in.source, in.target, in.weights, source, target, weights},
                                AlignMap::kCentres)),
        moments(in.along.summed(
            Step::moments,
            {in.source, in.target, in.weights, at.centres, source, target, weights, centres},
            AlignMap::kMoments)) {}
};

// The pose with the scale in its last corner, and the sums that the backward pass needs.
Three se3_align(const Tensor& source, const Tensor& target, const Tensor& weights, bool scale) {
  const Alignment in(source, target, weights, scale);
  const auto& sets = in.sets;
  const auto [centres, moments] = in.sums();
  const RecordTensor fit = sets.per_set(Step::fit, {centres, moments}, {4, 4}, in.dtype);
  return {sets.result(fit), sets.result(centres), sets.result(moments)};
}

Three se3_align_backward(const Tensor& grad, const Tensor& source, const Tensor& target,
                         const Tensor& weights, bool scale, const Tensor& centres,
                         const Tensor& moments, int64_t wanted) {
  const Alignment in(source, target, weights, scale);
  const auto& sets = in.sets;
  check_alike(moments, "moments", centres, "centres");
  scalars(centres, "centres", in.source);
  const Sums at{sets.given(centres, "centres", {AlignMap::kCentres}),
                sets.given(moments, "moments", {AlignMap::kMoments})};
  const RecordTensor slopes = in.slopes(at, in.fit_grad(grad));
  const auto found =
      sets.gradients(Step::gradients, {in.source, in.target, in.weights, slopes}, 3, wanted);
  return {found[0], found[1], found[2]};
}

Tensor se3_align_jvp(const Tensor& source, const Tensor& target, const Tensor& weights, bool scale,
                     const Tensor& of_source, const Tensor& of_target, const Tensor& of_weights) {
  const Alignment in(source, target, weights, scale);
  const Sums at = in.sums();
  const Motion by(in, at, of_source, of_target, of_weights);
  return in.sets.result(in.along.per_set(
      Step::fit, {at.centres, at.moments, by.centres, by.moments}, {4, 4}, in.dtype));
}

Three se3_align_hvp(const Tensor& grad, const Tensor& source, const Tensor& target,
                    const Tensor& weights, bool scale, const Tensor& of_source,
                    const Tensor& of_target, const Tensor& of_weights, int64_t wanted) {
  const Alignment in(source, target, weights, scale);
  const RecordTensor fit_grad = in.fit_grad(grad);
  const Sums at = in.sums();
  const Motion by(in, at, of_source, of_target, of_weights);
  const RecordTensor slopes = in.slopes(at, fit_grad);
  const RecordTensor of_slopes =
      in.along.per_set(Step::fit_grad, {at.centres, at.moments, fit_grad, by.centres, by.moments},
                       {AlignMap::kSlopes}, compute_dtype(in.dtype));
  const auto found = in.along.gradients(
      Step::gradients,
      {in.source, in.target, in.weights, slopes, by.source, by.target, by.weights, of_slopes}, 3,
      wanted);
  return {found[0], found[1], found[2]};
}

void implement(Library& m) {
  m.impl("se3_align", TORCH_BOX(&se3_align));
  m.impl("se3_align_backward", TORCH_BOX(&se3_align_backward));
  m.impl("se3_align_jvp", TORCH_BOX(&se3_align_jvp));
  m.impl("se3_align_hvp", TORCH_BOX(&se3_align_hvp));
}

}  // namespace

#define HK_ALIGN_SCHEMA "Tensor source, Tensor target, Tensor weights, bool scale"
#define HK_ALONG_SCHEMA HK_ALIGN_SCHEMA ", Tensor of_source, Tensor of_target, Tensor of_weights"

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("se3_align(" HK_ALIGN_SCHEMA ") -> (Tensor, Tensor, Tensor)");
  m.def("se3_align_backward(Tensor grad, " HK_ALIGN_SCHEMA
        ", Tensor centres, Tensor moments, int wanted) -> (Tensor, Tensor, Tensor)");
  m.def("se3_align_jvp(" HK_ALONG_SCHEMA ") -> Tensor");
  m.def("se3_align_hvp(Tensor grad, " HK_ALONG_SCHEMA ", int wanted) -> (Tensor, Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
