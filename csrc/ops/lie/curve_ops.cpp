// Resampling of curves, and the pairs of a skeleton's bones.
#include "core/common/lengths.h"
#include "ops/lie/layout.h"

namespace hk {
namespace {

constexpr int64_t kMaxFrames = 1 << 30;

// Interpolation, with its two poses looked up along time.
struct Resampling {
  const Layout& layout;
  const DType dtype;
  const DeviceScope device;
  OptionalTensor lengths, plan, fractions;
  Sampling sampling;
  Shape batch;
  std::optional<MapCall> call;

  Resampling(const Tensor& curves, const OptionalTensor& given_lengths, int64_t frames, bool rigid)
      : layout(Layout::of(curves, "curves", rigid)),
        dtype(floating_dtype(curves, "curves")),
        device(curves) {
    const RecordTensor poses = layout.poses(curves, "curves");
    batch = poses.batch();
    HK_CHECK(batch.size() >= 2 && batch[1] >= 1 && batch[1] <= kMaxFrames,
             "curves: expected shape [count, time, ..., pose] with a time from 1 to ", kMaxFrames,
             ", got ", describe(curves));
    HK_CHECK(frames >= 1 && frames <= kMaxFrames, "frames: expected 1 to ", kMaxFrames, ", got ",
             frames);
    lengths = checked_lengths(device, given_lengths, "lengths", curves, "curves");
    sampling = {batch[0], static_cast<int>(batch[1]), static_cast<int>(frames),
                lengths_data(lengths), dtype};

    batch[1] = frames;
    Shape per_sample(batch.size(), 1);
    std::copy_n(batch.begin(), 2, per_sample.begin());
    plan = empty(device, {2, batch[0], frames}, ScalarType::Int);
    fractions = empty(device, per_sample, scalar_type(compute_dtype(dtype)));
    auto* before = static_cast<int32_t*>(plan->data_ptr());
    int32_t* after = before + batch[0] * frames;
    dispatch(device, PlanSamples{sampling, before, after, fractions->data_ptr()});

    Shape strides = curves.strides().slice(0, batch.size()).vec();
    strides[1] = 0;
    int64_t per_frame = 1;
    for (size_t axis = 2; axis < batch.size(); ++axis) per_frame *= batch[axis];
    call.emplace(device, dtype, batch);
    call->gathered_input(poses, strides, before, per_frame, curves.stride(1));
    call->gathered_input(poses, strides, after, per_frame, curves.stride(1));
    call->input({*fractions, 0, "fractions"});
  }
};

Tensor lie_resample(const Tensor& curves, const OptionalTensor& lengths, int64_t frames,
                    bool rigid) {
  Resampling in(curves, lengths, frames, rigid);
  Tensor output = in.call->output(in.layout.record(), in.dtype);
  in.layout.run(in.device, *in.call, LieMap::Op::interpolate);
  return output;
}

Tensor lie_resample_backward(const Tensor& grad, const Tensor& curves,
                             const OptionalTensor& lengths, int64_t frames, bool rigid) {
  Resampling in(curves, lengths, frames, rigid);
  check_alike(grad, "grad", curves, "curves");
  check_shape(grad, "grad", joined(in.batch, in.layout.record()));
  in.call->input(in.layout.records(grad, "grad"));
  const Tensor by_before = in.call->output(in.layout.record(), compute_dtype(in.dtype), 0);
  const Tensor by_after = in.call->output(in.layout.record(), compute_dtype(in.dtype), 0);
  in.layout.run(in.device, *in.call, LieMap::Op::interpolate, true);

  Tensor output = empty(in.device, shape_of(curves), curves.scalar_type());
  if (output.numel() == 0) return output;
  const int64_t width = output.numel() / (in.sampling.curves * in.sampling.time);
  dispatch(in.device, GatherSampleGrads{in.sampling, width, by_before.data_ptr(),
                                        by_after.data_ptr(), output.data_ptr()});
  return output;
}

// With `grad`, the backward pass. `bones` is flat: start, end, start, end...
Tensor run_bone_pairs(const Tensor* grad, const Tensor& joints, const OptionalTensor& directions,
                      const std::vector<int64_t>& bones, const std::string& output,
                      const std::string& origin, bool ordered, bool world) {
  BonePairs args{};
  args.dtype = floating_dtype(joints, "joints");
  HK_CHECK(joints.dim() >= 2 && joints.sizes().back() == 3 &&
               joints.size(joints.dim() - 2) <= BonePairs::kMaxJoints,
           "joints: expected shape [..., joints, 3] with at most ", BonePairs::kMaxJoints,
           " joints, got ", describe(joints));
  args.joints = joints.size(joints.dim() - 2);
  HK_CHECK(bones.size() >= 2 && bones.size() <= 2 * BonePairs::kMaxBones && bones.size() % 2 == 0,
           "bones: expected 1 to ", BonePairs::kMaxBones, " pairs of joints, got ",
           bones.size() / 2.0);
  args.bones = bones.size() / 2;
  for (size_t k = 0; k < bones.size(); ++k) {
    HK_CHECK(bones[k] >= 0 && bones[k] < args.joints, "bones: expected joints from 0 to ",
             args.joints - 1, ", got ", bones[k]);
    (k % 2 ? args.ends : args.starts)[k / 2] = bones[k];
  }
  HK_CHECK(origin == "start" || origin == "end", "origin: expected 'start' or 'end', got '", origin,
           "'");
  HK_CHECK(output == "twist" || output == "4x4" || output == "3x4" || output == "tq",
           "output: expected 'twist', '4x4', '3x4' or 'tq', got '", output, "'");
  args.at_end = origin == "end";
  args.ordered = ordered;
  args.world = world;
  const Shape record = output == "twist" ? Shape{6} : Layout::named(output, true).record();
  args.pitch = record.size() == 2 ? record[0] * record[1] : record[0];
  using Output = BonePairs::Output;
  args.kind =
      record.size() == 2 ? Output::matrix : (output == "tq" ? Output::quaternion : Output::twist);
  const Shape shape =
      joined(joined(RecordTensor{joints, 2, "joints"}.batch(), {args.pairs()}), record);

  const DeviceScope device(joints);
  OptionalTensor rest, packed_grad;
  if (directions) {
    check_shape(*directions, "directions", {args.bones, 3});
    check_same_device(*directions, "directions", joints, "joints");
    rest = contiguous(device, *directions, scalar_type(compute_dtype(args.dtype)));
    args.directions = rest->data_ptr();
  }
  if (grad) {
    check_alike(*grad, "grad", joints, "joints");
    check_shape(*grad, "grad", shape);
    packed_grad = contiguous(device, *grad);
    args.grad = packed_grad->data_ptr();
  }
  const Tensor positions = contiguous(device, joints);
  Tensor result = empty(device, grad ? shape_of(joints) : shape, joints.scalar_type());
  args.count = joints.numel() / (3 * args.joints);
  args.positions = positions.data_ptr();
  args.output = result.data_ptr();
  if (args.count == 0 || args.pairs() == 0) return torch::stable::zero_(result);
  dispatch(device, args);
  return result;
}

Tensor bone_pairs(const Tensor& joints, const OptionalTensor& directions,
                  std::vector<int64_t> bones, const std::string& output, const std::string& origin,
                  bool ordered, bool world) {
  return run_bone_pairs(nullptr, joints, directions, bones, output, origin, ordered, world);
}

Tensor bone_pairs_backward(const Tensor& grad, const Tensor& joints,
                           const OptionalTensor& directions, std::vector<int64_t> bones,
                           const std::string& output, const std::string& origin, bool ordered,
                           bool world) {
  return run_bone_pairs(&grad, joints, directions, bones, output, origin, ordered, world);
}

void implement(Library& m) {
  m.impl("lie_resample", TORCH_BOX(&lie_resample));
  m.impl("lie_resample_backward", TORCH_BOX(&lie_resample_backward));
  m.impl("bone_pairs", TORCH_BOX(&bone_pairs));
  m.impl("bone_pairs_backward", TORCH_BOX(&bone_pairs_backward));
}

}  // namespace

#define HK_RESAMPLE_SCHEMA "Tensor curves, Tensor? lengths, SymInt frames, bool rigid) -> Tensor"
#define HK_BONES_SCHEMA                                                                         \
  "Tensor joints, Tensor? directions, int[] bones, str output, str origin, bool ordered, bool " \
  "world) -> Tensor"

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("lie_resample(" HK_RESAMPLE_SCHEMA);
  m.def("lie_resample_backward(Tensor grad, " HK_RESAMPLE_SCHEMA);
  m.def("bone_pairs(" HK_BONES_SCHEMA);
  m.def("bone_pairs_backward(Tensor grad, " HK_BONES_SCHEMA);
}

HK_IMPLEMENT(implement)

}  // namespace hk
