// How a tensor holds rotations or poses.
#pragma once

#include "core/broadcast/call.h"
#include "ops/lie/args.h"

namespace hk {

struct Layout {
  const char* name;
  bool rigid;
  int rows, columns;  // no rows for a quaternion, or for 6D
  bool real_first = false;

  bool matrix() const { return rows > 0; }
  bool six_d() const { return columns == 6; }
  bool holds(const Tensor& tensor) const;
  Shape record() const { return matrix() ? Shape{rows, columns} : Shape{columns}; }
  int record_dims() const { return matrix() ? 2 : 1; }
  RecordTensor records(const Tensor& tensor, const char* name) const {
    return {tensor, record_dims(), name};
  }
  // Records that must be poses, unlike gradients.
  RecordTensor poses(const Tensor& tensor, const char* name) const {
    return {tensor, record_dims(), name, rows == 4};
  }

  static const Layout& named(const std::string& name, bool rigid);
  // Told from the shape, and so never "wxyz" or "6d".
  static const Layout& of(const Tensor& tensor, const char* name, bool rigid);

  std::vector<Tensor> run(const Device& device, MapCall& call, LieMap::Op op, bool backward = false,
                          MapOptions options = {}, bool wide = false) const {
    const auto launch = [&](const RecordMap& map) {
      const LieMap args{op, rigid, matrix() || six_d(), six_d(), backward, map};
      wide ? dispatch(device, WideLieMap{args}) : dispatch(device, args);
    };
    return call.run(launch, options);
  }
};

// The spacing of the compute type's numbers above 1.
double rounding_of(DType dtype);

// A vector of `size` values at each position of a batch.
RecordTensor vectors(const Tensor& tensor, const char* name, int64_t size);
// One value at each position. It may stay in float32 beside half-precision poses.
RecordTensor scalars(const Tensor& tensor, const char* name, const RecordTensor& poses);
// A tangent must be like its primal in shape, dtype and device.
RecordTensor tangent_of(const RecordTensor& primal, const Tensor& tangent);

}  // namespace hk
