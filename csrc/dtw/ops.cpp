#include "common/lengths.h"
#include "dtw/args.h"

namespace hk {
namespace {

constexpr int64_t kMaxChannels = 1 << 24;
constexpr int64_t kLeastMemory = 1 << 16;

// Checked series in the compute type, with their lengths on the same device.
class Series {
 public:
  Series(const DeviceScope& device, const Tensor& values, const OptionalTensor& lengths,
         const std::string& name) {
    const DType dtype = floating_dtype(values, name.c_str());
    HK_CHECK(values.dim() == 3, name, ": expected shape [count, time, channels], got ",
             describe(values));
    const int64_t count = values.size(0), time = values.size(1), channels = values.size(2);
    HK_CHECK((time >= 1 || count == 0) && time <= DtwMatrix::kMaxTime, name,
             ": expected a length from 1 to ", DtwMatrix::kMaxTime, ", got ", time);
    HK_CHECK(channels >= 1 && channels <= kMaxChannels, name, ": expected 1 to ", kMaxChannels,
             " channels, got ", channels);
    lengths_ = checked_lengths(device, lengths, name + "_lengths", values, name);
    values_ = contiguous(device, values, scalar_type(compute_dtype(dtype)));
  }

  SeriesBatch batch(int64_t output_stride) const {
    return {values_->data_ptr(), lengths_data(lengths_), values_->size(0),
            static_cast<int>(values_->size(1)), output_stride};
  }

 private:
  OptionalTensor values_, lengths_;
};

Tensor dtw_matrix(const Tensor& x, const OptionalTensor& y, const OptionalTensor& x_lengths,
                  const OptionalTensor& y_lengths, std::optional<int64_t> radius,
                  int64_t memory_limit) {
  HK_CHECK(!radius || *radius >= 0, "radius: expected None or at least 0, got ", *radius);
  HK_CHECK(memory_limit >= kLeastMemory, "memory_limit: expected at least ", kLeastMemory,
           " bytes, got ", memory_limit);
  HK_CHECK(y || !y_lengths, "y_lengths: expected None when y is None, got a tensor");
  const DeviceScope device(x);
  const Series rows(device, x, x_lengths, "x");
  if (y) check_alike(*y, "y", x, "x");
  const Series columns = y ? Series(device, *y, y_lengths, "y") : rows;
  HK_CHECK(!y || y->size(2) == x.size(2), "y: expected ", x.size(2), " channels like x, got ",
           y->size(2));

  DtwMatrix args{};
  args.y = columns.batch(1);
  args.x = rows.batch(args.y.count);
  args.symmetric = !y;
  args.channels = x.size(2);
  args.radius = radius && *radius < lesser(args.x.time, args.y.time) ? *radius : DtwMatrix::kNoBand;
  args.memory_limit = memory_limit;
  args.dtype = floating_dtype(x, "x");
  Tensor output = empty(device, {args.x.count, args.y.count}, x.scalar_type());
  args.output = output.data_ptr();
  if (output.numel() > 0) dispatch(device, args);
  return output;
}

void implement(Library& m) { m.impl("dtw_matrix", TORCH_BOX(&dtw_matrix)); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def(
      "dtw_matrix(Tensor x, Tensor? y, Tensor? x_lengths, Tensor? y_lengths, int? radius, "
      "int memory_limit) -> Tensor");
}

HK_IMPLEMENT(implement)

}  // namespace hk
