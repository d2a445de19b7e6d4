// Running products along chains and trees of poses. Long chains that are too few to fill the device
// are cut into segments: the segments' own products form a shorter chain, which is done in the same
// way and tells each segment where it starts.
#include <utility>

#include "core/common/upload.h"
#include "ops/lie/layout.h"

namespace hk {
namespace {

constexpr int64_t kMaxJoints = 100'000;  // of a tree, whose backward pass holds 16 lanes of poses
constexpr int64_t kSegment = 32, kLongestUncut = 1 << 20;

struct Tree {
  std::vector<ChainStep> steps;  // none for a plain chain
  int slots = 0;

  Tree(const OptionalTensor& given, int64_t joints) {
    if (!given) return;
    HK_CHECK(given->is_cpu() && given->scalar_type() == ScalarType::Long,
             "parents: expected int64 on the CPU, got ", describe(given->scalar_type()));
    check_shape(*given, "parents", {joints});
    const auto* data = static_cast<const int64_t*>(given->data_ptr());
    const auto parent_of = [&, stride = given->stride(0)](int64_t joint) {
      return data[joint * stride];
    };
    bool plain = true;
    for (int64_t joint = 0; joint < joints; ++joint) {
      HK_CHECK(parent_of(joint) >= -1 && parent_of(joint) < joints,
               "parents: expected -1 for a root, or 0 to ", joints - 1, ", got ", parent_of(joint),
               " for joint ", joint);
      plain = plain && parent_of(joint) == joint - 1;
    }
    if (plain) return;
    HK_CHECK(joints <= kMaxJoints, "parents: expected a tree of at most ", kMaxJoints,
             " joints, got ", joints);

    // The roots are the children of one more joint, the last.
    std::vector<int32_t> first_child(joints + 1, -1), sibling(joints);
    for (int32_t joint = joints - 1; joint >= 0; --joint) {
      int32_t& first = first_child[parent_of(joint) < 0 ? joints : parent_of(joint)];
      sibling[joint] = std::exchange(first, joint);
    }
    std::vector<int32_t> slot_of(joints, ChainStep::kNone), waiting{first_child[joints]};
    while (!waiting.empty()) {
      const int32_t joint = waiting.back();
      waiting.pop_back();
      if (joint < 0) continue;
      const int32_t parent = parent_of(joint), child = first_child[joint];
      if (child >= 0 && sibling[child] >= 0) slot_of[joint] = slots++;
      const int32_t from = parent < 0                     ? ChainStep::kNone
                           : first_child[parent] == joint ? ChainStep::kPrevious
                                                          : slot_of[parent];
      steps.push_back({joint, from, slot_of[joint]});
      waiting.insert(waiting.end(), {sibling[joint], child});
    }
    HK_CHECK(int64_t(steps.size()) == joints, "parents: expected a tree, got a cycle that leaves ",
             joints - steps.size(), " joints with no root");
  }
};

// Runs `pass`, whose chains are not yet cut.
void run_chains(const Device& device, ChainPass pass) {
  const int64_t enough = device.target == Target::cuda ? 1 << 15 : 256;
  const bool cut = !pass.tree && !pass.tangent && pass.length > 2 * kSegment &&
                   (pass.chains < enough || pass.length > kLongestUncut);
  pass.steps = cut ? kSegment : pass.length;
  pass.segments = ceil_div(pass.length, pass.steps);
  if (!cut) return dispatch(device, pass);

  ChainPass coarse{pass.rigid, pass.matrix, false,        lesser(pass.pitch, 12),
                   pass.dtype, pass.chains, pass.segments};
  const int64_t values = pass.lanes() * coarse.pitch;
  const Allocation products(device, values, pass.dtype), starts(device, values, pass.dtype);
  const auto each_segment_into = [&](const Allocation& ends, const void* grad) {
    ChainPass alone = pass;
    alone.grad = grad, alone.output = nullptr, alone.ends = ends.as<void>();
    dispatch(device, alone);
  };
  each_segment_into(products, nullptr);
  coarse.poses = products.as<void>(), coarse.output = starts.as<void>();
  run_chains(device, coarse);
  pass.starts = starts.as<void>();
  if (!pass.grad) return dispatch(device, pass);

  const Allocation by_starts(device, values, pass.dtype), carries(device, values, pass.dtype);
  each_segment_into(by_starts, pass.grad);
  coarse.grad = by_starts.as<void>(), coarse.output = carries.as<void>(), coarse.of_products = true;
  run_chains(device, coarse);
  pass.carries = carries.as<void>();
  dispatch(device, pass);
}

// With `grad`, the backward pass. With `tangent`, the derivative of either pass along it.
Tensor run_op(const OptionalTensor& grad, const Tensor& poses, const OptionalTensor& parents,
              bool rigid, bool real_first, const OptionalTensor& tangent) {
  const char* name = rigid ? "poses" : "rotations";
  const Layout& layout = Layout::of(poses, name, rigid);
  const DType given_dtype = floating_dtype(poses, name),
              dtype = tangent ? DType::float64 : compute_dtype(given_dtype);
  const Shape batch = layout.records(poses, name).batch();
  HK_CHECK(!batch.empty(), name, ": expected a chain along the last batch dimension, got ",
           describe(poses));
  const Tree tree(parents, batch.back());
  HK_CHECK(!tangent || batch.back() <= kLongestUncut, "tangent: expected at most ", kLongestUncut,
           " joints, got ", batch.back());
  const DeviceScope device(poses);
  const ScalarType type = scalar_type(dtype);
  const auto like_poses = [&](const OptionalTensor& given, const char* its_name) -> OptionalTensor {
    if (!given) return std::nullopt;
    check_alike(*given, its_name, poses, name);
    check_shape(*given, its_name, shape_of(poses));
    return contiguous(device, *given, type);
  };
  const OptionalTensor packed_grad = like_poses(grad, "grad"),
                       packed_tangent = like_poses(tangent, "tangent");
  if (poses.numel() == 0) return empty(device, shape_of(poses), poses.scalar_type());

  const Tensor input = contiguous(device, poses, type),
               output = empty(device, shape_of(poses), type);
  const int pitch = layout.columns * greater(layout.rows, 1);
  ChainPass pass{rigid,       layout.matrix(), real_first,
                 pitch,       dtype,           poses.numel() / pitch / batch.back(),
                 batch.back()};
  std::optional<Allocation> steps;
  if (const int64_t bytes = tree.steps.size() * sizeof(ChainStep)) {
    pass.tree = tree.steps.data(), pass.slots = tree.slots;
    if (device.target == Target::cuda) {
      pass.tree = steps.emplace(device, bytes).as<ChainStep>();
      cuda::run(device, Upload{tree.steps.data(), steps->as<void>(), bytes});
    }
  }
  pass.poses = input.data_ptr(), pass.output = output.data_ptr();
  pass.grad = grad ? packed_grad->data_ptr() : nullptr;
  pass.tangent = tangent ? packed_tangent->data_ptr() : nullptr;
  run_chains(device, pass);
  return contiguous(device, output, poses.scalar_type());
}

Tensor lie_chain(const Tensor& poses, const OptionalTensor& parents, bool rigid, bool real_first) {
  return run_op(std::nullopt, poses, parents, rigid, real_first, std::nullopt);
}

void implement(Library& m) {
  m.impl("lie_chain", TORCH_BOX(&lie_chain));
  m.impl("lie_chain_derivative", TORCH_BOX(&run_op));
}

}  // namespace

#define HK_CHAIN_SCHEMA "Tensor poses, Tensor? parents, bool rigid, bool real_first"

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("lie_chain(" HK_CHAIN_SCHEMA ") -> Tensor");
  m.def("lie_chain_derivative(Tensor? grad, " HK_CHAIN_SCHEMA ", Tensor? tangent) -> Tensor");
}

HK_IMPLEMENT(implement)

}  // namespace hk
