// The Lie ops that work position by position. Each row of the table becomes so3_NAME and se3_NAME,
// with a *_backward that takes the gradient first and a bit mask of the wanted gradients last.
// *_jvp and *_hvp are those two along a tangent of each tensor, which follow the op's arguments.
#include "ops/lie/layout.h"

namespace hk {
namespace {

using Op = LieMap::Op;

enum class Kind { none, pose, tangent, point, scalar, rolled, square };
enum class Option { none, layout, side };

struct Parameter {
  Kind kind;
  const char *so3_name, *se3_name = so3_name;
};

struct Entry {
  const char* name;
  Op op;
  Parameter parameters[3];
  Kind result;
  Option option = Option::none;

  constexpr int count() const {
    return 1 + (parameters[1].kind != Kind::none) + (parameters[2].kind != Kind::none);
  }
};

constexpr Parameter kPose{Kind::pose, "rotation", "pose"},
    kTangent{Kind::tangent, "rotvec", "twist"};
constexpr Parameter kA{Kind::pose, "a"}, kB{Kind::pose, "b"};
constexpr Entry kTable[] = {
    {"exp", Op::exp, {kTangent}, Kind::pose, Option::layout},
    {"log", Op::log, {kPose}, Kind::tangent},
    {"inverse", Op::inverse, {kA}, Kind::pose},
    {"compose", Op::compose, {kA, kB}, Kind::pose},
    {"relative", Op::relative, {kA, kB}, Kind::pose},
    {"distance", Op::distance, {kA, kB}, Kind::scalar},
    {"interpolate", Op::interpolate, {kA, kB, {Kind::scalar, "t"}}, Kind::pose},
    {"act", Op::act, {kPose, {Kind::point, "points"}}, Kind::point},
    {"convert", Op::to_matrix, {kPose}, Kind::pose, Option::layout},
    {"nearest", Op::nearest, {{Kind::pose, "matrix", "pose"}}, Kind::pose},
    {"adjoint", Op::adjoint, {kPose}, Kind::square},
    {"jacobian", Op::jacobian, {kTangent}, Kind::square, Option::side},
    {"unroll", Op::unroll, {kPose, {Kind::rolled, "rolled"}}, Kind::point},
};

MapOptions jacobian_options(const std::string& side) {
  const bool left = side == "left" || side == "left inverse";
  HK_CHECK(left || side == "right" || side == "right inverse",
           "side: expected 'left' or 'right', got '", side.substr(0, side.find(" inverse")), "'");
  return {left ? 1.0 : -1.0, side.find(' ') != std::string::npos};
}

// The checked arguments of one call.
struct Arguments {
  std::vector<RecordTensor> inputs;
  const Layout* layout;  // of the pose arguments, or else of the result
  Op op;
  MapOptions options{};
  Shape result;

  Arguments(const Entry& entry, bool rigid, const std::vector<Tensor>& tensors,
            const std::string& option)
      : layout(&Layout::named(entry.option == Option::layout ? option : (rigid ? "4x4" : "3x3"),
                              rigid)),
        op(entry.op) {
    const Layout* result_layout = entry.option == Option::layout ? layout : nullptr;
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
        const Layout& own = Layout::of(tensor, name, rigid);
        if (inputs.empty()) layout = &own;
        HK_CHECK(own.matrix() == layout->matrix(), name, ": expected layout '", layout->name,
                 "' like ", inputs[0].name, ", got '", own.name, "'");
        inputs.push_back(op == Op::nearest ? own.records(tensor, name) : own.poses(tensor, name));
      } else {
        const int64_t other = parameter.kind == Kind::point ? 3 : LieMap::kRolledSize;
        inputs.push_back(vectors(tensor, name, parameter.kind == Kind::tangent ? tangent : other));
      }
    }
    if (entry.option == Option::side) options = jacobian_options(option);
    if (op == Op::to_matrix && !result_layout->matrix()) op = Op::to_quaternion;
    if (entry.result == Kind::pose) result = (result_layout ? result_layout : layout)->record();
    if (entry.result == Kind::tangent) result = {tangent};
    if (entry.result == Kind::point) result = {3};
    if (entry.result == Kind::square) result = {tangent, tangent};
  }
};

void run_entry(const Entry& entry, bool rigid, bool backward, bool along, StableIValue* stack) {
  using torch::stable::detail::from;
  using torch::stable::detail::to;
  const StableIValue* next = stack;
  const OptionalTensor grad = backward ? OptionalTensor(to<Tensor>(*next++)) : std::nullopt;
  std::vector<Tensor> tensors, tangents;
  for (int index = 0; index < entry.count(); ++index) tensors.push_back(to<Tensor>(*next++));
  const std::string option = entry.option == Option::none ? "" : to<std::string>(*next++);
  for (int index = 0; along && index < entry.count(); ++index)
    tangents.push_back(to<Tensor>(*next++));

  const Arguments args(entry, rigid, tensors, option);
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
  for (size_t index = 0; index < tangents.size(); ++index) {
    const RecordTensor& primal = args.inputs[index];
    check_alike(tangents[index], "tangent", primal.tensor, primal.name);
    check_shape(tangents[index], "tangent", shape_of(primal.tensor));
    call.input({tangents[index], primal.record_dims, "tangent"});
  }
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
  if (entry.option != Option::none)
    parameters += entry.option == Option::side ? ", str side" : ", str layout";
  parameters += tangents + (backward ? ", int wanted" : "");
  return {name, message(name, "(", parameters.substr(2), ") -> (", results.substr(2), ")")};
}

// Calls body(name, schema, function) for every op that the table stands for.
template <size_t Index = 0, class Body>
void for_each_op(const Body& body) {
  constexpr const Entry& entry = kTable[Index / kOpsPerEntry];
  constexpr bool kRigid = Index & 1, kBackward = Index & 2, kAlong = Index & 4;
  if (!kRigid || entry.op != Op::unroll) {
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
