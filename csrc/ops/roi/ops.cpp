#include "core/graph/shapes.h"
#include "ops/roi/args.h"

#define HK_ROI_SCHEMA                                                                         \
  "Tensor features, Tensor boxes, Tensor? sender_boxes, Tensor? image_ends, " HK_GRAPH_SCHEMA \
  ", int rows, int columns, float spatial_scale, int sampling_ratio, bool aligned, "          \
  "bool position_sensitive"
#define HK_ROI_PARAMETERS                                                                   \
  const Tensor &features, const Tensor &boxes, const OptionalTensor &sender_boxes,          \
      const OptionalTensor &image_ends, HK_GRAPH_PARAMETERS, int64_t rows, int64_t columns, \
      double spatial_scale, int64_t sampling_ratio, bool aligned, bool position_sensitive
#define HK_ROI                                                                       \
  features, boxes, sender_boxes, image_ends, HK_GRAPH, rows, columns, spatial_scale, \
      sampling_ratio, aligned, position_sensitive

namespace hk {
namespace {

using torch::stable::reshape;
using torch::stable::transpose;

constexpr int64_t kMaxBins = 1024, kMaxSampling = 1024, kMaxSize = 1 << 20;

// The checked and prepared arguments that the forward and backward passes share.
class Operands {
 public:
  const GraphShapes shapes;
  const DeviceScope device;
  UnionRoi args{};
  ScalarType compute_type;
  Shape output_shape, channels_first;  // the latter is [images, channels, 1 or bins, pixels]

  explicit Operands(HK_ROI_PARAMETERS)
      : shapes(GraphShapes::of_nodes(HK_GRAPH, boxes, "boxes", sender_boxes.value_or(boxes))),
        device(features) {
    args.edges = shapes.edges;
    args.dtype = floating_dtype(features, "features");
    compute_type = scalar_type(compute_dtype(args.dtype));
    HK_CHECK(features.dim() == 4 && lesser(features.size(2), features.size(3)) > 0 &&
                 greater(features.size(2), features.size(3)) <= kMaxSize,
             "features: expected shape [images, channels, height, width] with 1 to ", kMaxSize,
             " pixels a side, got ", describe(features));
    HK_CHECK(lesser(rows, columns) > 0 && greater(rows, columns) <= kMaxBins,
             "output_size: expected 1 to ", kMaxBins, " a side, got ", rows, " by ", columns);
    HK_CHECK(sampling_ratio <= kMaxSampling, "sampling_ratio: expected at most ", kMaxSampling,
             ", got ", sampling_ratio);
    HK_CHECK(spatial_scale > 0, "spatial_scale: expected a positive number, got ", spatial_scale);
    const int64_t groups = position_sensitive ? rows * columns : 1;
    HK_CHECK(features.size(1) % groups == 0, "features: expected channels that divide among the ",
             groups, " bins, got ", features.size(1));

    args.images = features.size(0);
    args.channels = features.size(1) / groups;
    args.size[0] = features.size(3), args.size[1] = features.size(2);
    args.bins[0] = columns, args.bins[1] = rows;
    args.scale = spatial_scale;
    args.sampling_ratio = greater<int64_t>(sampling_ratio, 0);
    args.aligned = aligned || position_sensitive;
    args.position_sensitive = position_sensitive;
    args.receiver_boxes = prepared(boxes, "boxes", shapes.receiver, features);
    if (!sender_boxes) check_shape(boxes, "boxes", joined(shapes.sender, {4}));
    args.sender_boxes = sender_boxes
                            ? prepared(*sender_boxes, "sender_boxes", shapes.sender, features)
                            : args.receiver_boxes;
    assign_images(image_ends, features);
    output_shape = joined(shapes.edge, {args.channels, rows, columns});
    channels_first = {args.images, args.channels, groups, features.size(2) * features.size(3)};
  }

  // Whether the boxes read so little of the map that moving its channels last would cost more.
  bool reads_little() const {
    const double samples = 4.0 * args.sampling_ratio * args.sampling_ratio * args.bin_count();
    const double reads = args.edges.count * (samples > 0 ? samples : args.area() / 4.0);
    return device.target != Target::cuda && reads < 3.0 * args.images * args.groups() * args.area();
  }

 private:
  const void* prepared(const Tensor& boxes, const char* name, const Shape& nodes,
                       const Tensor& features) {
    floating_dtype(boxes, name);
    check_same_device(boxes, name, features, "features");
    check_shape(boxes, name, joined(nodes, {4}));
    return kept_.emplace_back(contiguous(device, boxes, compute_type)).data_ptr();
  }

  void assign_images(const OptionalTensor& ends, const Tensor& features) {
    const int64_t images = !args.edges.packed ? shapes.receiver[0] : ends ? ends->numel() : 1;
    HK_CHECK(args.images == images && (images > 0 || args.edges.receivers == 0),
             "features: expected an image for each of ", images, " graphs, got ",
             describe(features),
             args.edges.packed && !ends ? "; give the boxes of each image as counts" : "");
    if (!args.edges.packed || !ends) return;
    if (!ends->is_cpu()) check_same_device(*ends, "counts", features, "features");
    const Tensor given = contiguous(DeviceScope(*ends), *ends, ScalarType::Long);
    args.image_ends =
        static_cast<const int64_t*>(kept_.emplace_back(contiguous(device, given)).data_ptr());
    const auto* on_host = given.is_cpu() ? static_cast<const int64_t*>(given.data_ptr()) : nullptr;
    for (int64_t image = 0; on_host && image < images; ++image) {
      const int64_t end = on_host[image], begin = image ? on_host[image - 1] : 0;
      HK_CHECK(end >= begin, "counts: expected counts of at least 0, got ", end - begin);
      HK_CHECK(image + 1 < images || end == args.edges.receivers, "counts: expected a sum of ",
               args.edges.receivers, ", got ", end);
    }
  }

  std::vector<Tensor> kept_;
};

Tensor forward(HK_ROI_PARAMETERS) {
  Operands in(HK_ROI);
  in.args.channels_last = !(in.reads_little() && features.is_contiguous());
  const Tensor pixels = contiguous(
      in.device,
      in.args.channels_last ? transpose(reshape(features, in.channels_first), 1, 3) : features,
      in.compute_type);
  Tensor output = empty(in.device, in.output_shape, features.scalar_type());
  in.args.pixels = pixels.data_ptr();
  in.args.pooled = output.data_ptr();
  dispatch(in.device, in.args);
  return output;
}

Tensor backward(const Tensor& grad, HK_ROI_PARAMETERS) {
  Operands in(HK_ROI);
  check_alike(grad, "grad", features, "features");
  check_shape(grad, "grad", in.output_shape);
  const Shape by_edge{in.args.edges.count, in.args.channels, in.args.bin_count()};
  const Tensor flat = allocating(in.device, [&] { return reshape(grad, by_edge); });
  const Tensor pooled = contiguous(in.device, transpose(flat, 1, 2));
  const Shape& first = in.channels_first;
  const bool last = in.args.channels_last = !in.reads_little();
  const Tensor pixels = empty(
      in.device, last ? Shape{first[0], first[3], first[2], first[1]} : first, in.compute_type);
  in.args.pixels = pixels.data_ptr();
  in.args.pooled = pooled.data_ptr();
  in.args.backward = true;
  dispatch(in.device, in.args);
  return reshape(
      contiguous(in.device, last ? transpose(pixels, 1, 3) : pixels, features.scalar_type()),
      shape_of(features));
}

void implement(Library& m) {
  m.impl("union_roi_align", TORCH_BOX(&forward));
  m.impl("union_roi_align_backward", TORCH_BOX(&backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("union_roi_align(" HK_ROI_SCHEMA ") -> Tensor");
  m.def("union_roi_align_backward(Tensor grad, " HK_ROI_SCHEMA ") -> Tensor");
}

HK_IMPLEMENT(implement)

}  // namespace hk
