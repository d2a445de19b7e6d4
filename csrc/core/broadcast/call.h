// Describes a record map from tensors: broadcasts them without copies, allocates the results, and
// sums gradients back over the dimensions that were broadcast.
#pragma once

#include "core/broadcast/args.h"
#include "core/common/tensor.h"

namespace hk {

// A tensor whose last `record_dims` dimensions (0 to 2) are one record.
struct RecordTensor {
  Tensor tensor;
  int record_dims;
  const char* name;
  bool has_last_row = false;  // see MapInput

  int batch_dims() const { return tensor.dim() - record_dims; }
  Shape batch() const;
  Shape record() const;
};

// Throws, naming the tensor, if the batch shapes do not broadcast.
Shape broadcast_batch(const std::vector<RecordTensor>& tensors);

class MapCall {
 public:
  MapCall(const Device& device, DType dtype, Shape batch);

  // The tensor must outlive the call.
  void input(const RecordTensor& source);
  // An input given by strides along the batch. Record i is moved on by lookup[i / every] * stride.
  void gathered_input(const RecordTensor& source, const Shape& strides, const int32_t* lookup,
                      int64_t every, int64_t stride);

  Tensor output(const Shape& record, DType dtype, float corner = 1);
  void output_into(void* data, DType dtype, int pitch, float corner);
  // Adds an output for each input. Those not in the bit mask `wanted` have no elements.
  void gradients_of(const std::vector<RecordTensor>& inputs, int64_t wanted);
  // Adds an output that is summed over the last `dims` dimensions of the batch, which it keeps
  // as 1.
  void sum_over_last(int dims, const Shape& record);

  // Runs `launch(map)`, and returns what gradients_of and sum_over_last asked for.
  template <class Launch>
  std::vector<Tensor> run(const Launch& launch, MapOptions options = {}) {
    if (map_.count > 0) launch(collapsed(options));
    return finished();
  }

 private:
  struct Pending {
    Tensor partial;
    Shape batch, record;  // of the result
    ScalarType type;
    bool complete;
  };

  void add_reduced(const Shape& batch, const Shape& record, DType dtype, bool summed);
  const RecordMap& collapsed(MapOptions options);
  std::vector<Tensor> finished() const;

  const Device& device_;
  Shape batch_;
  RecordMap map_{};
  std::vector<Shape> strides_;
  int outputs_ = 0, run_dims_ = 0;
  std::vector<Pending> pending_;
};

}  // namespace hk
