// The Lie ops that work position by position. Each row of the table becomes so3_NAME and se3_NAME,
// with a *_backward that takes the gradient first and a bit mask of the wanted gradients last.
// *_jvp and *_hvp are those two along a tangent of each tensor, which follow the op's arguments.
// An SO(3) op that takes rotations has their `layout` as its first option.
#include "ops/lie/layout.h"

namespace hk {
namespace {

using Op = LieMap::Op;
using torch::stable::detail::from;
using torch::stable::detail::to;

enum class Kind { none, pose, tangent, point, scalar, rolled, square };
enum class Option { none, layout, to, side, axes, squared, degrees };
constexpr const char* kOptionSchemas[] = {"",         "str layout",   "str to",      "str side",
                                          "str axes", "bool squared", "bool degrees"};

struct Parameter {
  Kind kind;
  const char *so3_name, *se3_name = so3_name;
};

struct Entry {
  const char* name;
  Op op;
  Parameter parameters[3];
  Kind result;
  Option options[3] = {};

  constexpr bool has_rigid_form() const {
    return op != Op::unroll && op != Op::from_euler && op != Op::to_euler;
  }
  template <class Body>
  void for_each_option(bool rigid, const Body& body) const {
    if (!rigid && parameters[0].kind == Kind::pose) body(Option::layout);
    for (Option option : options)
      if (option != Option::none) body(option);
  }
  constexpr int count() const {
    return 1 + (parameters[1].kind != Kind::none) + (parameters[2].kind != Kind::none);
  }
};

constexpr Parameter kPose{Kind::pose, "rotation", "pose"},
    kTangent{Kind::tangent, "rotvec", "twist"};
constexpr Parameter kA{Kind::pose, "a"}, kB{Kind::pose, "b"};
constexpr Entry kTable[] = {
    {"exp", Op::exp, {kTangent}, Kind::pose, {Option::to}},
    {"log", Op::log, {kPose}, Kind::tangent},
    {"inverse", Op::inverse, {kA}, Kind::pose},
    {"compose", Op::compose, {kA, kB}, Kind::pose},
    {"relative", Op::relative, {kA, kB}, Kind::pose},
    {"distance", Op::distance, {kA, kB}, Kind::scalar, {Option::squared}},
    {"interpolate", Op::interpolate, {kA, kB, {Kind::scalar, "t"}}, Kind::pose},
    {"act", Op::act, {kPose, {Kind::point, "points"}}, Kind::point},
    {"convert", Op::to_matrix, {kPose}, Kind::pose, {Option::to}},
    {"nearest", Op::nearest, {{Kind::pose, "matrix", "pose"}}, Kind::pose},
    {"adjoint", Op::adjoint, {kPose}, Kind::square},
    {"jacobian", Op::jacobian, {kTangent}, Kind::square, {Option::side}},
    {"unroll", Op::unroll, {kPose, {Kind::rolled, "rolled"}}, Kind::point},
    {"from_euler",
     Op::from_euler,
     {{Kind::point, "angles"}},
     Kind::pose,
     {Option::to, Option::axes, Option::degrees}},
    {"to_euler", Op::to_euler, {kPose}, Kind::point, {Option::axes, Option::degrees}},
};

void set_side(const std::string& side, MapOptions& options) {
  const bool left = side == "left" || side == "left inverse";
  HK_CHECK(left || side == "right" || side == "right inverse",
           "side: expected 'left' or 'right', got '", side.substr(0, side.find(" inverse")), "'");
  options.number = left ? 1 : -1;
  options.flag = side.find(' ') != std::string::npos;
}

// As the EulerFrame of euler.h.
void set_axes(const std::string& axes, MapOptions& options) {
  const bool moving = axes.find_first_not_of("XYZ") == std::string::npos;
  HK_CHECK(axes.size() == 3 && (moving || axes.find_first_not_of("xyz") == std::string::npos) &&
               axes[0] != axes[1] && axes[1] != axes[2],
           "axes: expected three of 'xyz' (fixed) or of 'XYZ' (moving), with no axis twice in a "
           "row, got '",
           axes, "'");
  const int x = moving ? 'X' : 'x', first = axes[0] - x, second = axes[1] - x;
  const float handedness = ((second - first + 3) % 3 == 1) == moving ? 1 : -1;
  options.table[first] = options.table[3 + second] = 1;
  options.table[6 + (3 - first - second)] = handedness;
  axes[2] == axes[0] ? options.table[9] = 1 : options.table[11] = handedness;
}

// Half the angle within which a rotation counts as in gimbal lock: what rounding leaves of an exact
// lock. Gradients reach its inverse, which half precision must hold.
double gimbal_lock(DType dtype) {
  return dtype == DType::float64 ? 1e-14 : dtype == DType::float32 ? 3e-7 : 2e-4;
}

// The checked arguments of one call.
struct Arguments {
  std::vector<RecordTensor> inputs;
  const Layout* layout = nullptr;  // of the pose arguments, or else of the result
  Op op;
  MapOptions options{};
  Shape result;

  // Takes the options from the stack.
  Arguments(const Entry& entry, bool rigid, const std::vector<Tensor>& tensors,
            const StableIValue*& next)
      : op(entry.op) {
    const Layout* result_layout = nullptr;
    entry.for_each_option(rigid, [&](Option option) {
      if (option >= Option::squared) return void(options.flag = to<bool>(*next++));
      const std::string text = to<std::string>(*next++);
      if (option == Option::layout) layout = &Layout::named(text, rigid);
      if (option == Option::to) result_layout = &Layout::named(text, rigid);
      if (option == Option::side) set_side(text, options);
      if (option == Option::axes) set_axes(text, options);
    });
    const int64_t tangent = rigid ? 6 : 3;
    for (const Tensor& tensor : tensors) {
      const Parameter& parameter = entry.parameters[inputs.size()];
      const char* name = rigid ? parameter.se3_name : parameter.so3_name;
      if (parameter.kind == Kind::scalar) {
        inputs.push_back(scalars(tensor, name, inputs[0]));
        continue;
      }
      if (!inputs.empty()) check_alike(tensor, name, inputs[0].tensor, inputs[0].name);
      if (parameter.kind == Kind::pose) {
        const Layout& own =
            layout && layout->holds(tensor) ? *layout : Layout::of(tensor, name, rigid);
        if (!layout) layout = &own;
        HK_CHECK(rigid ? own.matrix() == layout->matrix() : &own == layout, name,
                 ": expected layout '", layout->name, "'",
                 inputs.empty() ? "" : message(" like ", inputs[0].name), ", got '", own.name, "'");
        inputs.push_back(op == Op::nearest ? own.records(tensor, name) : own.poses(tensor, name));
      } else {
        const int64_t other = parameter.kind == Kind::point ? 3 : LieMap::kRolledSize;
        inputs.push_back(vectors(tensor, name, parameter.kind == Kind::tangent ? tangent : other));
      }
    }
    if (!layout)
      layout = result_layout ? result_layout : &Layout::named(rigid ? "4x4" : "3x3", rigid);
    if (!result_layout) result_layout = layout;
    if (op == Op::to_matrix && !result_layout->matrix())
      op = result_layout->six_d() ? Op::to_6d : Op::to_quaternion;
    HK_CHECK(
        !layout->six_d() || op == Op::distance || op == Op::to_matrix || op == Op::to_quaternion,
        "layout: expected '3x3', 'q' or 'wxyz' for this kernel, got '6d'");
    options.real_first = layout->real_first, options.result_real_first = result_layout->real_first;
    const DType dtype = floating_dtype(tensors[0], inputs[0].name);
    if (op == Op::nearest) options.number = rounding_of(dtype);
    if (op == Op::to_euler) options.number = gimbal_lock(dtype);
    if (entry.result == Kind::pose) result = result_layout->record();
    if (entry.result == Kind::tangent) result = {tangent};
    if (entry.result == Kind::point) result = {3};
    if (entry.result == Kind::square) result = {tangent, tangent};
  }
};

void run_entry(const Entry& entry, bool rigid, bool backward, bool along, StableIValue* stack) {
  const StableIValue* next = stack;
  const OptionalTensor grad = backward ? OptionalTensor(to<Tensor>(*next++)) : std::nullopt;
  std::vector<Tensor> tensors, tangents;
  for (int index = 0; index < entry.count(); ++index) tensors.push_back(to<Tensor>(*next++));
  const Arguments args(entry, rigid, tensors, next);
  for (int index = 0; along && index < entry.count(); ++index)
    tangents.push_back(to<Tensor>(*next++));

  const DType dtype = floating_dtype(tensors[0], args.inputs[0].name);
  const Shape batch = broadcast_batch(args.inputs);
  const DeviceScope device(tensors[0]);
  MapCall call(device, dtype, batch);
  for (const RecordTensor& input : args.inputs) call.input(input);
  if (backward) {
    check_alike(*grad, "grad", tensors[0], args.inputs[0].name);
    check_shape(*grad, "grad", joined(batch, args.result));
    call.input({*grad, static_cast<int>(args.result.size()), "grad"});
  }
  for (size_t index = 0; index < tangents.size(); ++index)
    call.input(tangent_of(args.inputs[index], tangents[index]));
  if (!backward) {
    const Tensor output = call.output(args.result, dtype, along ? 0 : 1);
    args.layout->run(device, call, args.op, false, args.options, along);
    stack[0] = from(output);
    return;
  }
  const int64_t wanted = to<int64_t>(*next);
  HK_CHECK(wanted > 0 && wanted < 1 << entry.count(), "wanted: expected a mask of the inputs, got ",
           wanted);
  call.gradients_of(args.inputs, wanted);
  for (const Tensor& result : args.layout->run(device, call, args.op, true, args.options, along))
    *stack++ = from(result);
}

constexpr size_t kOpsPerEntry = 8;

std::pair<std::string, std::string> name_and_schema(const Entry& entry, bool rigid, bool backward,
                                                    bool along) {
  const char* suffix = along ? (backward ? "_hvp" : "_jvp") : (backward ? "_backward" : "");
  const std::string name = message(rigid ? "se3_" : "so3_", entry.name, suffix);
  std::string parameters = backward ? ", Tensor grad" : "", tangents, results;
  for (int k = 0; k < entry.count(); ++k) {
    const char* parameter = rigid ? entry.parameters[k].se3_name : entry.parameters[k].so3_name;
    parameters += message(", Tensor ", parameter);
    if (along) tangents += message(", Tensor ", parameter, "_tangent");
    if (backward || k == 0) results += ", Tensor";
  }
  entry.for_each_option(rigid, [&](Option option) {
    parameters += message(", ", kOptionSchemas[static_cast<int>(option)]);
  });
  parameters += tangents + (backward ? ", int wanted" : "");
  return {name, message(name, "(", parameters.substr(2), ") -> (", results.substr(2), ")")};
}

// Calls body(name, schema, function) for every op that the table stands for.
template <size_t Index = 0, class Body>
void for_each_op(const Body& body) {
  constexpr const Entry& entry = kTable[Index / kOpsPerEntry];
  constexpr bool kRigid = Index & 1, kBackward = Index & 2, kAlong = Index & 4;
  if (!kRigid || entry.has_rigid_form()) {
    const auto [name, schema] = name_and_schema(entry, kRigid, kBackward, kAlong);
    body(
        name, schema, +[](StableIValue* stack, uint64_t, uint64_t) {
          run_entry(kTable[Index / kOpsPerEntry], kRigid, kBackward, kAlong, stack);
        });
  }
  if constexpr (Index + 1 < kOpsPerEntry * std::size(kTable)) for_each_op<Index + 1>(body);
}

void implement(Library& m) {
  for_each_op([&](const std::string& name, const std::string&, auto function) {
    m.impl(name.c_str(), function);
  });
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  for_each_op([&](const std::string&, const std::string& schema, auto) { m.def(schema.c_str()); });
}

HK_IMPLEMENT(implement)

}  // namespace hk
