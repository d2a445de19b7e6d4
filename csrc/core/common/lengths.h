#pragma once

#include "core/common/tensor.h"

namespace hk {

// The lengths of a padded batch [count, time, ...], as int64 on its device. Lengths on the host are
// checked. Reading them on a GPU would stall its stream, so there kernels give NaN for a bad one.
inline OptionalTensor checked_lengths(const Device& device, const OptionalTensor& given,
                                      const std::string& name, const Tensor& padded,
                                      const std::string& padded_name) {
  if (!given) return std::nullopt;
  const ScalarType type = given->scalar_type();
  HK_CHECK(type == ScalarType::Long || type == ScalarType::Int || given->numel() == 0, name,
           ": expected dtype int32 or int64, got ", describe(type));
  check_shape(*given, name.c_str(), {padded.size(0)});
  if (!given->is_cpu()) check_same_device(*given, name.c_str(), padded, padded_name.c_str());
  const DeviceScope home(*given);
  const Tensor lengths = contiguous(home, *given, ScalarType::Long);
  const auto* data = static_cast<const int64_t*>(lengths.data_ptr());
  const int64_t time = padded.size(1), to_check = home.target == Target::cuda ? 0 : lengths.numel();
  for (int64_t i = 0; i < to_check; ++i) {
    HK_CHECK(data[i] >= 1 && data[i] <= time, name, ": expected lengths from 1 to the padded size ",
             time, ", got ", data[i], " for series ", i);
  }
  return contiguous(device, lengths);
}

inline const int64_t* lengths_data(const OptionalTensor& lengths) {
  return lengths ? static_cast<const int64_t*>(lengths->data_ptr()) : nullptr;
}

}  // namespace hk
