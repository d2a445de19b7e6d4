// An LSTM over packed sequences whose inputs are already projected: one matrix product of torch's
// and one kernel a step, each way.
#include <algorithm>

#include "core/common/tensor.h"
#include "ops/lstm/args.h"

namespace hk {
namespace {

using Sizes = std::vector<int64_t>;
using torch::stable::select;

Tensor rows_of(Tensor matrix, int64_t first, int64_t count) {
  return torch::stable::narrow(matrix, 0, first, count);
}

void* row_of(const Tensor& matrix, int64_t row) {
  return static_cast<char*>(matrix.data_ptr()) + row * matrix.size(1) * matrix.element_size();
}

void multiply(const Tensor& a, const Tensor& b, const Tensor& out) {
  using torch::stable::detail::from;
  StableIValue stack[] = {from(a), from(b), from(out)};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher("aten::mm", "out", stack, TORCH_ABI_VERSION));
  torch::stable::detail::to<Tensor>(stack[0]);  // releases the returned reference
}

// The checked arguments that the forward and backward passes share.
struct Scan {
  const DeviceScope device;
  const DType dtype;
  int64_t rows = 0, width;
  OptionalTensor start;  // [2, sequences, width]: hidden, then cell

  Scan(const Tensor& inputs, const Tensor& weight, const OptionalTensor& state, const Sizes& sizes)
      : device(inputs), dtype(floating_dtype(inputs, "inputs")) {
    HK_CHECK(dtype == compute_dtype(dtype), "inputs: expected float32 or float64, got ",
             describe(inputs.scalar_type()));
    for (int64_t size : sizes) rows += size;
    HK_CHECK(!sizes.empty() && sizes.back() > 0 && std::is_sorted(sizes.rbegin(), sizes.rend()),
             "sizes: expected positive counts that never rise, got ", describe(sizes));
    HK_CHECK(weight.dim() == 2 && weight.size(1) > 0,
             "weight: expected shape [4 width, width], got ", describe(weight));
    width = weight.size(1);
    check_alike(weight, "weight", inputs, "inputs");
    check_shape(weight, "weight", {4 * width, width});
    check_shape(inputs, "inputs", {rows, 4 * width});
    if (state) start = checked(*state, "state", {2, sizes[0], width}, inputs);
  }

  Tensor checked(const Tensor& tensor, const char* name, const Shape& shape,
                 const Tensor& inputs) const {
    check_alike(tensor, name, inputs, "inputs");
    check_shape(tensor, name, shape);
    return contiguous(device, tensor);
  }
  Tensor fresh(const Shape& shape) const { return empty(device, shape, scalar_type(dtype)); }

  // Part 0 or 1 of the state that step t starts from; its own rows start at `first`.
  OptionalTensor before(const Tensor& states, int part, const Sizes& sizes, size_t t,
                        int64_t first) const {
    if (t > 0) return rows_of(select(states, 0, part), first - sizes[t - 1], sizes[t]);
    return start ? OptionalTensor(select(*start, 0, part)) : std::nullopt;
  }
};

std::tuple<Tensor, Tensor> forward(const Tensor& raw_inputs, const Tensor& weight,
                                   const OptionalTensor& state, const Sizes& sizes) {
  const Scan scan(raw_inputs, weight, state, sizes);
  const Tensor inputs = contiguous(scan.device, raw_inputs), gates = scan.fresh(shape_of(inputs));
  const Tensor states = scan.fresh({2, scan.rows, scan.width});
  const Tensor hidden = select(states, 0, 0), cells = select(states, 0, 1);
  const Tensor transposed = torch::stable::transpose(weight, 0, 1);
  int64_t first = 0;
  for (size_t t = 0; t < sizes.size(); first += sizes[t++]) {
    const OptionalTensor cell = scan.before(states, 1, sizes, t, first);
    if (cell)
      multiply(*scan.before(states, 0, sizes, t, first), transposed,
               rows_of(gates, first, sizes[t]));
    const LstmStep step{scan.dtype,           sizes[t],
                        scan.width,           cell ? cell->data_ptr() : nullptr,
                        row_of(gates, first), row_of(cells, first)};
    dispatch(scan.device, LstmForward{step, row_of(inputs, first), row_of(hidden, first)});
  }
  return {states, gates};
}

// The gradients of the inputs and of the starting state.
std::tuple<Tensor, Tensor> backward(const Tensor& raw_grad, const Tensor& raw_gates,
                                    const Tensor& weight, const OptionalTensor& state,
                                    const Sizes& sizes, const Tensor& raw_states) {
  const Scan scan(raw_gates, weight, state, sizes);
  const Shape shape{2, scan.rows, scan.width};
  const Tensor gates = contiguous(scan.device, raw_gates), gates_grad = scan.fresh(shape_of(gates));
  const Tensor grad = scan.checked(raw_grad, "grad", shape, gates);
  const Tensor states = scan.checked(raw_states, "states", shape, gates);
  const Tensor carries = scan.fresh({2, sizes[0], scan.width}),
               hidden_carry = select(carries, 0, 0);
  const Tensor cells = select(states, 0, 1), hidden_grad = select(grad, 0, 0),
               cell_grad = select(grad, 0, 1);
  int64_t first = scan.rows, carried = 0;
  for (size_t t = sizes.size(); t-- > 0; carried = sizes[t]) {
    first -= sizes[t];
    const OptionalTensor cell = scan.before(states, 1, sizes, t, first);
    const LstmStep step{scan.dtype,           sizes[t],
                        scan.width,           cell ? cell->data_ptr() : nullptr,
                        row_of(gates, first), row_of(cells, first)};
    dispatch(scan.device, LstmBackward{step, row_of(hidden_grad, first), row_of(cell_grad, first),
                                       carried, hidden_carry.data_ptr(),
                                       row_of(hidden_carry, sizes[0]), row_of(gates_grad, first)});
    if (cell)
      multiply(rows_of(gates_grad, first, sizes[t]), weight, rows_of(hidden_carry, 0, sizes[t]));
  }
  return {gates_grad, state ? carries : scan.fresh({0})};
}

void implement(Library& m) {
  m.impl("lstm_scan", TORCH_BOX(&forward));
  m.impl("lstm_scan_backward", TORCH_BOX(&backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("lstm_scan(Tensor inputs, Tensor weight, Tensor? state, int[] sizes) -> (Tensor, Tensor)");
  m.def(
      "lstm_scan_backward(Tensor grad, Tensor gates, Tensor weight, Tensor? state, int[] sizes, "
      "Tensor states) -> (Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
