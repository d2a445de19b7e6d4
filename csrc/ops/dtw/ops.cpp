// The DTW ops share their arguments. `pairing` is "all" for every x with every y (or with every x,
// if y is None), "each" for x[i] with y[i], "self" for x[i] with itself and y[i] as its rival
// (see DtwPairs), and "costs" if x holds cost matrices.
#include "core/common/lengths.h"
#include "ops/dtw/args.h"

// Real-valued options are tensors on the host, or None for their defaults: torch.compile would
// compile anew for each value of a float.
#define HK_DTW_SCHEMA                                                                          \
  "Tensor x, Tensor? y, Tensor? x_lengths, Tensor? y_lengths, str pairing, str cost, "         \
  "SymInt? radius, Tensor? itakura, Tensor? gamma, Tensor? penalty, Tensor? diagonal_weight, " \
  "bool open_begin, bool open_end, bool monotonic, SymInt memory_limit"

namespace hk {
namespace {

using torch::stable::detail::from;
using torch::stable::detail::to;

constexpr int64_t kMaxChannels = 1 << 24;
constexpr int64_t kLeastMemory = 1 << 16;
// Longer series are computed in float64. Each float32 addition along a path can lose 2e-8 of the
// total, and where costs are alike, those losses add up.
constexpr int64_t kLongestInFloat32 = 10'000;

// Takes the arguments off a boxed op's stack, in the schema's order.
class Arguments {
 public:
  explicit Arguments(StableIValue* stack) : next_(stack) {}
  template <class T>
  T take() {
    return to<T>(*next_++);
  }

  std::optional<double> take_number(const char* name) {
    const auto number = take<OptionalTensor>();
    if (!number) return std::nullopt;
    HK_CHECK(number->is_cpu() && number->dim() == 0 && number->scalar_type() == ScalarType::Double,
             name, ": expected one float64 on the host, got ", describe(*number));
    return *static_cast<const double*>(number->data_ptr());
  }

 private:
  StableIValue* next_;
};

Metric metric_named(const std::string& name) {
  if (name == "sqeuclidean") return Metric::squared;
  if (name == "euclidean") return Metric::euclidean;
  HK_CHECK(name == "manhattan",
           "cost: expected 'sqeuclidean', 'euclidean', 'manhattan' or 'cosine', got '", name, "'");
  return Metric::manhattan;
}

void check_length(const char* name, int64_t count, int64_t time) {
  HK_CHECK((time >= 1 || count == 0) && time < Recurrence::kMaxTime / 2, name,
           ": expected a length from 1 to ", Recurrence::kMaxTime / 2 - 1, ", got ", time);
}

void check_matrix_fits(const Tensor& x, int64_t rows, int64_t columns) {
  check_fits(DeviceScope(x), 1.0 * rows * columns * x.element_size(), "The distance matrix",
             "Use dtw_knn for the nearest series, or hoikernels.jobs.dtw_matrix with `out` to "
             "write a file.");
}

// The checked arguments, with the series in the compute type.
class Call {
 public:
  explicit Call(Arguments& in)
      : x_(in.take<Tensor>()),
        y_(in.take<OptionalTensor>()),
        given_lengths_{in.take<OptionalTensor>(), in.take<OptionalTensor>()},
        pairing_(in.take<std::string>()),
        device(x_) {
    take_options(in);
    pairing_ == "costs" ? take_costs() : take_series();
    job.all_pairs = pairing_ == "all";
    job.x.output_stride = job.all_pairs ? job.y.count : 1;
    job.y.output_stride = job.all_pairs;
    job.symmetric = job.all_pairs && !y_ && !job.open() && !job.monotonic;
    const int other_time = pairing_ == "self" ? job.x.time : job.y.time;
    if (job.radius >= lesser(job.x.time, other_time)) job.radius = Recurrence::kNoBand;
    if (job.channels == 1 && job.metric == Metric::euclidean) job.metric = Metric::manhattan;
    job.length_gap = job.banded() ? length_gap() : 0;
    if (pairing_ != "self") return;
    job.rivals = job.y;
    job.y = job.x;
    job.y.output_stride = 0;
    job.length_gap *= 2;
  }

  bool is_empty() const { return job.x.count == 0 || job.y.count == 0; }
  bool has_y() const { return y_ && pairing_ != "self"; }
  Shape totals_shape() const {
    return job.all_pairs ? Shape{job.x.count, job.y.count} : Shape{job.x.count};
  }
  ScalarType compute_type() const { return scalar_type(job.dtype); }
  Tensor in_own_type(const Tensor& tensor) const {
    return contiguous(device, tensor, x_.scalar_type());
  }

  Tensor new_totals() {
    check_matrix_fits(x_, job.x.count, job.x.output_stride);
    Tensor totals = empty(device, totals_shape(), compute_type());
    job.output = totals.data_ptr();
    return totals;
  }

  Tensor new_gradient(bool of_y, bool wanted) const {
    Tensor gradient = empty(device, wanted ? shape_of(of_y ? *y_ : x_) : Shape{0}, compute_type());
    TORCH_ERROR_CODE_CHECK(aoti_torch_zero_(gradient.get()));
    return gradient;
  }

  Tensor new_alignments() {
    check_fits(device, 4.0 * job.x.count * job.x.time * job.y.time, "The alignments",
               "Pass fewer pairs at a time.");
    Tensor alignments = empty(device, {job.x.count, job.x.time, job.y.time}, compute_type());
    job.alignments = alignments.data_ptr();
    return alignments;
  }

 private:
  void take_options(Arguments& in) {
    const auto cost = in.take<std::string>();
    const auto radius = in.take<std::optional<int64_t>>();
    const auto itakura = in.take_number("itakura");
    job.gamma = in.take_number("gamma").value_or(0);
    job.penalty = in.take_number("penalty").value_or(0);
    job.diagonal_weight = in.take_number("diagonal_weight").value_or(1);
    job.open_begin = in.take<bool>();
    job.open_end = in.take<bool>();
    job.monotonic = in.take<bool>();
    job.memory_limit = in.take<int64_t>();

    job.metric = pairing_ == "costs" ? Metric::given : metric_named(cost);
    HK_CHECK(!radius || *radius >= 0, "radius: expected None or at least 0, got ", *radius);
    HK_CHECK(!itakura || (*itakura >= 1 && *itakura <= 1e9),
             "itakura: expected None or a slope from 1 to 1e9, got ", *itakura);
    HK_CHECK(job.gamma == 0 || (job.gamma >= 1e-30 && job.gamma <= 1e30),
             "gamma: expected 0, or 1e-30 to 1e30, got ", job.gamma);
    HK_CHECK(job.penalty >= 0 && job.penalty <= 1e30, "penalty: expected 0 to 1e30, got ",
             job.penalty);
    HK_CHECK(job.diagonal_weight >= 1e-6 && job.diagonal_weight <= 1e6,
             "diagonal_weight: expected 1e-6 to 1e6, got ", job.diagonal_weight);
    HK_CHECK(!itakura || !(radius || job.open()),
             "itakura: expected None beside a radius or an open end, got ", *itakura);
    HK_CHECK(job.memory_limit >= kLeastMemory, "memory_limit: expected at least ", kLeastMemory,
             " bytes, got ", job.memory_limit);
    job.radius = radius ? lesser<int64_t>(*radius, Recurrence::kMaxTime) : Recurrence::kNoBand;
    job.itakura = itakura.value_or(0);
  }

  // `along` is [count, time, ...].
  SeriesBatch batch(int side, const Tensor& values, const Tensor& along, const char* name) {
    check_length(name, along.size(0), along.size(1));
    lengths_[side] = checked_lengths(device, given_lengths_[side], side ? "y_lengths" : "x_lengths",
                                     along, name);
    values_[side] = contiguous(device, values, compute_type());
    return {values_[side]->data_ptr(), lengths_data(lengths_[side]), along.size(0),
            static_cast<int>(along.size(1))};
  }

  void choose_dtype(const char* name, int64_t longest) {
    job.dtype = compute_dtype(floating_dtype(x_, name));
    if (longest > kLongestInFloat32) job.dtype = DType::float64;
  }

  void take_costs() {
    choose_dtype("costs", x_.dim() == 3 ? greater(x_.size(1), x_.size(2)) : 0);
    HK_CHECK(x_.dim() == 3, "costs: expected shape [count, n, m], got ", describe(x_));
    job.x = batch(0, x_, x_, "costs");
    job.y = batch(1, *values_[0], torch::stable::transpose(x_, 1, 2), "costs");
  }

  void take_series() {
    const auto time_of = [](const Tensor& series) {
      return series.dim() == 3 ? series.size(1) : 0;
    };
    choose_dtype("x", greater(time_of(x_), time_of(y_.value_or(x_))));
    HK_CHECK(pairing_ == "all" || ((pairing_ == "each" || pairing_ == "self") && y_),
             "y: expected series to pair with x, got None");
    HK_CHECK(y_ || !given_lengths_[1], "y_lengths: expected None when y is None, got a tensor");
    HK_CHECK(x_.dim() == 3, "x: expected shape [count, time, channels], got ", describe(x_));
    HK_CHECK(x_.size(2) >= 1 && x_.size(2) <= kMaxChannels, "x: expected 1 to ", kMaxChannels,
             " channels, got ", x_.size(2));
    job.channels = x_.size(2);
    job.y = job.x = batch(0, x_, x_, "x");
    if (!y_) return;
    check_alike(*y_, "y", x_, "x");
    HK_CHECK(y_->dim() == 3, "y: expected shape [count, time, channels], got ", describe(*y_));
    HK_CHECK(y_->size(2) == job.channels, "y: expected ", job.channels, " channels like x, got ",
             y_->size(2));
    HK_CHECK(pairing_ == "all" || y_->size(0) == job.x.count, "y: expected ", job.x.count,
             " series like x, got ", y_->size(0));
    job.y = batch(1, *y_, *y_, "y");
  }

  // Lengths on a GPU cannot be read, so there the worst is assumed.
  int length_gap() const {
    const auto shortest = [&](const OptionalTensor& lengths, int time) -> int64_t {
      if (!lengths || lengths->numel() == 0) return time;
      const DeviceScope home(*lengths);
      if (home.target == Target::cuda) return 1;
      const Tensor numbers = contiguous(home, *lengths, ScalarType::Long);
      return *std::min_element(lengths_data(numbers), lengths_data(numbers) + numbers.numel());
    };
    const OptionalTensor& of_y = given_lengths_[y_ || pairing_ == "costs"];
    return greater(job.x.time - shortest(of_y, job.y.time),
                   job.y.time - shortest(given_lengths_[0], job.x.time));
  }

  const Tensor x_;
  const OptionalTensor y_, given_lengths_[2];
  const std::string pairing_;
  OptionalTensor values_[2], lengths_[2];

 public:
  const DeviceScope device;
  DtwPairs job{};
};

// The matrix kernels share out pairs, and the pairwise ones a pair's cells. So those take a lone
// pair on the CPU, and on a GPU a few pairs that the tensor cores cannot serve. Only they know
// soft and monotonic steps.
bool suits_matrix_kernel(const Call& call) {
  const DtwPairs& job = call.job;
  const int64_t pairs = job.x.count * job.y.count;
  const bool manhattan = job.metric == Metric::manhattan;
  const bool few =
      call.device.target == Target::cuda
          ? pairs < 64 && job.channels > 16 && (manhattan || job.dtype == DType::float64)
          : pairs == 1;
  return job.all_pairs && !job.gamma && !job.monotonic && !few;
}

void dtw(StableIValue* stack, uint64_t, uint64_t) {
  Arguments in(stack);
  Call call(in);
  const Tensor totals = call.new_totals();
  if (!call.is_empty()) {
    suits_matrix_kernel(call) ? dispatch(call.device, DtwMatrix{call.job})
                              : dispatch(call.device, call.job);
  }
  stack[0] = from(call.in_own_type(totals));
}

// Takes which of x and y want a gradient, and has the job write those. The others have no elements.
std::pair<Tensor, Tensor> new_gradients(Call& call, Arguments& in) {
  const bool want_x = in.take<bool>(), want_y = in.take<bool>() && call.has_y();
  DtwPairs& job = call.job;
  job.symmetric = false;
  const bool of_costs = job.metric == Metric::given;
  const Tensor by_x = of_costs ? call.new_alignments() : call.new_gradient(false, want_x);
  const Tensor by_y = call.new_gradient(true, want_y);
  if (!of_costs && want_x) job.x_grad = by_x.data_ptr();
  job.y_grad = call.has_y() ? (want_y ? by_y.data_ptr() : nullptr) : job.x_grad;
  return {by_x, by_y};
}

// The totals, and from the same sweep the gradients of their sum.
void dtw_with_gradients(StableIValue* stack, uint64_t, uint64_t) {
  Arguments in(stack);
  Call call(in);
  const Tensor totals = call.new_totals();
  const auto [by_x, by_y] = new_gradients(call, in);
  if (!call.is_empty()) dispatch(call.device, call.job);
  stack[0] = from(call.in_own_type(totals));
  stack[1] = from(call.in_own_type(by_x));
  stack[2] = from(call.in_own_type(by_y));
}

void dtw_backward(StableIValue* stack, uint64_t, uint64_t) {
  Arguments in(stack);
  const auto given_grad = in.take<Tensor>();
  Call call(in);
  check_shape(given_grad, "grad", call.totals_shape());
  const Tensor grad = contiguous(call.device, given_grad, call.compute_type());
  call.job.grad = grad.data_ptr();
  const auto [by_x, by_y] = new_gradients(call, in);
  if (!call.is_empty()) dispatch(call.device, call.job);
  stack[0] = from(call.in_own_type(by_x));
  stack[1] = from(call.in_own_type(by_y));
}

void dtw_alignment(StableIValue* stack, uint64_t, uint64_t) {
  Arguments in(stack);
  Call call(in);
  HK_CHECK(!call.job.all_pairs, "pairing: expected 'each' or 'costs', got 'all'");
  const Tensor alignments = call.new_alignments();
  if (!call.is_empty()) dispatch(call.device, call.job);
  stack[0] = from(call.in_own_type(alignments));
}

// A hard alignment is constant between its jumps.
void dtw_alignment_backward(StableIValue* stack, uint64_t, uint64_t) {
  Arguments in(stack);
  const auto given_grad = in.take<Tensor>();
  Call call(in);
  DtwPairs& job = call.job;
  HK_CHECK(!job.all_pairs, "pairing: expected 'each' or 'costs', got 'all'");
  check_shape(given_grad, "grad", {job.x.count, job.x.time, job.y.time});
  const Tensor grad = contiguous(call.device, given_grad, call.compute_type());
  job.direction = grad.data_ptr();
  const auto [by_x, by_y] = new_gradients(call, in);
  if (!job.gamma && job.alignments) TORCH_ERROR_CODE_CHECK(aoti_torch_zero_(by_x.get()));
  if (!call.is_empty() && job.gamma) dispatch(call.device, job);
  stack[0] = from(call.in_own_type(by_x));
  stack[1] = from(call.in_own_type(by_y));
}

void dtw_spans(StableIValue* stack, uint64_t, uint64_t) {
  Arguments in(stack);
  Call call(in);
  HK_CHECK(!call.job.all_pairs, "pairing: expected 'each' or 'costs', got 'all'");
  HK_CHECK(!call.job.gamma, "gamma: expected 0 for a path, got ", call.job.gamma,
           "; see dtw_alignment");
  const Tensor totals = call.new_totals();
  const Tensor spans = empty(call.device, {call.job.x.count, call.job.x.time, 2}, ScalarType::Int);
  call.job.spans = static_cast<int32_t*>(spans.data_ptr());
  if (!call.is_empty()) dispatch(call.device, call.job);
  stack[0] = from(call.in_own_type(totals));
  stack[1] = from(spans);
}

void implement(Library& m) {
  m.impl("check_dtw_matrix_fits", TORCH_BOX(&check_matrix_fits));
  m.impl("dtw", dtw);
  m.impl("dtw_with_gradients", dtw_with_gradients);
  m.impl("dtw_backward", dtw_backward);
  m.impl("dtw_alignment", dtw_alignment);
  m.impl("dtw_alignment_backward", dtw_alignment_backward);
  m.impl("dtw_spans", dtw_spans);
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("check_dtw_matrix_fits(Tensor x, int rows, int columns) -> ()");
  m.def("dtw(" HK_DTW_SCHEMA ") -> Tensor");
  m.def("dtw_backward(Tensor grad, " HK_DTW_SCHEMA
        ", bool want_x, bool want_y) -> (Tensor, Tensor)");
  m.def("dtw_with_gradients(" HK_DTW_SCHEMA
        ", bool want_x, bool want_y) -> (Tensor, Tensor, Tensor)");
  m.def("dtw_alignment(" HK_DTW_SCHEMA ") -> Tensor");
  m.def("dtw_alignment_backward(Tensor grad, " HK_DTW_SCHEMA
        ", bool want_x, bool want_y) -> (Tensor, Tensor)");
  m.def("dtw_spans(" HK_DTW_SCHEMA ") -> (Tensor, Tensor)");
}

HK_IMPLEMENT(implement)

}  // namespace hk
