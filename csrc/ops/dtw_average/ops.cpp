// See args.h. hoikernels/ops/dtw/barycenter.py has the options checked by `dtw` first.
#include "core/common/lengths.h"
#include "ops/dtw_average/args.h"

namespace hk {
namespace {

constexpr int64_t kLongest = 1 << 16;

Tensor path_sums(const Tensor& given_x, const Tensor& given_y, const OptionalTensor& y_lengths,
                 std::optional<int64_t> radius, double itakura, double penalty,
                 int64_t memory_limit) {
  const DeviceScope device(given_x);
  DtwPathSums args{};
  args.dtype = floating_dtype(given_x, "x");
  check_alike(given_y, "y", given_x, "x");
  for (const Tensor& side : {given_x, given_y}) {
    HK_CHECK(args.dtype == compute_dtype(args.dtype) && side.dim() == 3 && side.size(1) >= 1 &&
                 side.size(1) <= kLongest && side.size(2) >= 1 && side.size(2) <= kLongest,
             "x and y: expected [count, time, channels] in float32 or float64, with 1 to ",
             kLongest, " frames and channels, got ", describe(side));
  }
  const int64_t count = given_x.size(0), channels = given_x.size(2);
  check_shape(given_y, "y", {count, given_y.size(1), channels});
  HK_CHECK(radius.value_or(0) >= 0 && (itakura == 0 || itakura >= 1) && penalty >= 0,
           "radius, itakura and penalty: expected values that `dtw` takes, got others");
  const Tensor x = contiguous(device, given_x), y = contiguous(device, given_y);
  const OptionalTensor lengths = checked_lengths(device, y_lengths, "y_lengths", y, "y");
  const Tensor sums = empty(device, {count, x.size(1), channels + 1}, ScalarType::Double);
  args.x = {x.data_ptr(), nullptr, count, static_cast<int>(x.size(1))};
  args.y = {y.data_ptr(), lengths_data(lengths), count, static_cast<int>(y.size(1))};
  args.radius = radius ? lesser(*radius, kLongest) : Recurrence::kNoBand;
  args.itakura = itakura, args.penalty = penalty, args.diagonal_weight = 1;
  args.channels = channels, args.memory_limit = memory_limit;
  args.sums = static_cast<double*>(sums.data_ptr());
  if (count) dispatch(device, args);
  return sums;
}

void implement(Library& m) { m.impl("dtw_path_sums", TORCH_BOX(&path_sums)); }

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def(
      "dtw_path_sums(Tensor x, Tensor y, Tensor? y_lengths, SymInt? radius, float itakura, "
      "float penalty, SymInt memory_limit) -> Tensor");
}

HK_IMPLEMENT(implement)

}  // namespace hk
