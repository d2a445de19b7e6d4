#include "core/broadcast/call.h"

#include <numeric>

namespace hk {
namespace {

int64_t product(Shape::const_iterator begin, Shape::const_iterator end) {
  return std::accumulate(begin, end, int64_t{1}, std::multiplies<>());
}

int64_t product(const Shape& shape) { return product(shape.begin(), shape.end()); }

Shape padded_to(const Shape& shape, size_t rank) {
  return joined(Shape(rank - shape.size(), 1), shape);
}

int trailing_ones(const Shape& shape) {
  return std::find_if(shape.rbegin(), shape.rend(), [](int64_t size) { return size != 1; }) -
         shape.rbegin();
}

}  // namespace

Shape RecordTensor::batch() const { return tensor.sizes().slice(0, batch_dims()).vec(); }
Shape RecordTensor::record() const { return tensor.sizes().slice(batch_dims()).vec(); }

Shape broadcast_batch(const std::vector<RecordTensor>& tensors) {
  Shape batch = tensors[0].batch();
  for (size_t index = 1; index < tensors.size(); ++index) {
    const Shape own = tensors[index].batch();
    Shape both = padded_to(batch, greater(batch.size(), own.size()));
    for (size_t back = 1; back <= own.size(); ++back) {
      int64_t& size = both[both.size() - back];
      const int64_t other = own[own.size() - back];
      HK_CHECK(size == other || size == 1 || other == 1, tensors[index].name,
               ": expected batch dimensions that broadcast with ", describe(batch), ", got ",
               describe(own));
      if (size == 1) size = other;
    }
    batch = std::move(both);
  }
  return batch;
}

MapCall::MapCall(const Device& device, DType dtype, Shape batch)
    : device_(device), batch_(std::move(batch)) {
  map_.dtype = compute_dtype(dtype);
  map_.count = product(batch_);
  map_.run = 1;
}

void MapCall::input(const RecordTensor& source) {
  const auto sizes = source.tensor.sizes(), own = source.tensor.strides();
  const int dims = source.batch_dims();
  Shape strides(batch_.size(), 0);
  for (int axis = 0; axis < dims; ++axis) {
    if (sizes[axis] != 1) strides[batch_.size() - dims + axis] = own[axis];
  }
  gathered_input(source, strides, nullptr, 1, 0);
}

void MapCall::gathered_input(const RecordTensor& source, const Shape& strides,
                             const int32_t* lookup, int64_t every, int64_t stride) {
  const auto sizes = source.tensor.sizes(), own = source.tensor.strides();
  MapInput& input = map_.inputs[strides_.size()];
  input.data = source.tensor.data_ptr();
  input.dtype = floating_dtype(source.tensor, source.name);
  input.columns = source.record_dims > 0 ? sizes.back() : 1;
  input.column_stride = source.record_dims > 0 ? own.back() : 1;
  input.row_stride = source.record_dims > 1 ? own[own.size() - 2] : input.columns;
  input.adjacent = input.column_stride == 1 && input.row_stride == input.columns;
  // Provisional: kept if the batch turns out to be packed at this spacing.
  input.pitch = input.columns * (source.record_dims > 1 ? sizes[sizes.size() - 2] : 1);
  input.has_last_row = source.has_last_row;
  input.lookup = lookup;
  input.lookup_every = every;
  input.lookup_stride = stride;
  strides_.push_back(strides);
}

Tensor MapCall::output(const Shape& record, DType dtype, float corner) {
  Tensor tensor = empty(device_, joined(batch_, record), scalar_type(dtype));
  output_into(tensor.data_ptr(), dtype, product(record), corner);
  return tensor;
}

void MapCall::output_into(void* data, DType dtype, int pitch, float corner) {
  map_.outputs[outputs_++] = {data, dtype, pitch, corner, false};
}

void MapCall::gradients_of(const std::vector<RecordTensor>& inputs, int64_t wanted) {
  const auto batch_of = [&](size_t index) {
    return padded_to(inputs[index].batch(), batch_.size());
  };
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (wanted >> index & 1) run_dims_ = greater(run_dims_, trailing_ones(batch_of(index)));
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const RecordTensor& input = inputs[index];
    if (wanted >> index & 1) {
      add_reduced(input.batch(), input.record(), floating_dtype(input.tensor, input.name),
                  trailing_ones(batch_of(index)) == run_dims_);
    } else {
      output_into(nullptr, map_.dtype, 0, 0);
      pending_.push_back({empty(device_, {0}, input.tensor.scalar_type()), {}, {}, {}, true});
    }
  }
}

void MapCall::sum_over_last(int dims, const Shape& record) {
  run_dims_ = dims;
  add_reduced(joined(Shape(batch_.begin(), batch_.end() - dims), Shape(dims, 1)), record,
              map_.dtype, true);
}

// The kernel sums runs of the last dimensions tile by tile; torch sums whatever is left.
void MapCall::add_reduced(const Shape& batch, const Shape& record, DType dtype, bool summed) {
  map_.run = greater<int64_t>(1, product(batch_.end() - run_dims_, batch_.end()));
  summed = summed && map_.run > 1;
  Shape written = batch_;
  if (summed) {
    std::fill(written.end() - run_dims_, written.end(), 1);
    written.back() = map_.segments_per_run();
  }
  const bool complete = written == padded_to(batch, written.size());
  const DType stored = complete ? dtype : map_.dtype;
  Tensor partial = empty(device_, joined(complete ? batch : written, record), scalar_type(stored));
  map_.outputs[outputs_++] = {partial.data_ptr(), stored, static_cast<int>(product(record)), 0,
                              summed};
  pending_.push_back({partial, batch, record, scalar_type(dtype), complete});
}

// Merges neighbouring dimensions that every input walks as one.
const RecordMap& MapCall::collapsed(MapOptions options) {
  map_.options = options;
  for (size_t axis = 0; axis < batch_.size(); ++axis) {
    if (batch_[axis] == 1) continue;
    bool merges = map_.rank > 0;
    for (size_t k = 0; merges && k < strides_.size(); ++k) {
      merges = map_.inputs[k].strides[map_.rank - 1] == strides_[k][axis] * batch_[axis];
    }
    HK_CHECK(merges || map_.rank < kMaxRank, "batch: expected at most ", kMaxRank,
             " dimensions that cannot be merged, got ", describe(batch_));
    if (!merges) map_.sizes[map_.rank++] = 1;
    map_.sizes[map_.rank - 1] *= batch_[axis];
    for (size_t k = 0; k < strides_.size(); ++k)
      map_.inputs[k].strides[map_.rank - 1] = strides_[k][axis];
  }
  if (map_.rank == 0) map_.sizes[map_.rank++] = 1;
  for (size_t k = 0; k < strides_.size(); ++k) {
    MapInput& input = map_.inputs[k];
    bool packed = input.adjacent && !input.lookup;
    int64_t expected = input.pitch;
    for (int axis = map_.rank - 1; axis >= 0; expected *= map_.sizes[axis--]) {
      packed = packed && input.strides[axis] == expected;
    }
    if (!packed) input.pitch = 0;
  }
  return map_;
}

std::vector<Tensor> MapCall::finished() const {
  std::vector<Tensor> results;
  for (const Pending& pending : pending_) {
    Tensor result = pending.partial;
    if (!pending.complete) {
      const Shape kept = padded_to(pending.batch, batch_.size());
      Shape axes;
      for (size_t axis = 0; axis < kept.size(); ++axis) {
        if (kept[axis] != result.size(axis)) axes.push_back(axis);
      }
      const Tensor total = allocating(device_, [&] { return torch::stable::sum(result, axes); });
      result = torch::stable::reshape(total, joined(pending.batch, pending.record));
      result = contiguous(device_, result, pending.type);
    }
    results.push_back(result);
  }
  return results;
}

}  // namespace hk
