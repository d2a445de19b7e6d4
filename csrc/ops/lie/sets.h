// Record maps over sets that lie along the last batch dimension. What a set has once keeps that
// dimension, with size 1, and so broadcasts against its members.
#pragma once

#include <functional>

#include "ops/lie/layout.h"

namespace hk {

// `Step` names a formula, and `launch` runs it.
template <class Step>
struct SetMaps {
  using Records = std::vector<RecordTensor>;

  const Device& device;
  DType dtype;
  Shape batch;  // of the members
  std::function<std::vector<Tensor>(MapCall&, Step)> launch;

  // The sum of `size` values over each set, in the compute type.
  RecordTensor summed(Step step, const Records& inputs, int64_t size) const {
    MapCall call = call_on(batch, inputs);
    call.sum_over_last(1, {size});
    return {launch(call, step)[0], 1, "sums"};
  }

  RecordTensor per_set(Step step, const Records& inputs, const Shape& record, DType type) const {
    MapCall call = call_on(inputs[0].batch(), inputs);
    const Tensor output = call.output(record, type);
    launch(call, step);
    return {output, static_cast<int>(record.size()), "result"};
  }

  // Of the first `count` inputs, as the bit mask `wanted` asks.
  std::vector<Tensor> gradients(Step step, const Records& inputs, int count, int64_t wanted) const {
    MapCall call = call_on(batch, inputs);
    call.gradients_of({inputs.begin(), inputs.begin() + count}, wanted);
    return launch(call, step);
  }

  // Between tensors [sets..., record], as ops take and give them, and [sets..., 1, record].
  RecordTensor given(const Tensor& tensor, const char* name, const Shape& record) const {
    check_shape(tensor, name, joined(Shape(batch.begin(), batch.end() - 1), record));
    return {torch::stable::unsqueeze(tensor, batch.size() - 1), static_cast<int>(record.size()),
            name};
  }
  Tensor result(const RecordTensor& records) const {
    return torch::stable::squeeze(records.tensor, batch.size() - 1);
  }

 private:
  MapCall call_on(const Shape& positions, const Records& inputs) const {
    MapCall call(device, dtype, positions);
    for (const RecordTensor& input : inputs) call.input(input);
    return call;
  }
};

}  // namespace hk
