#include "edge/args.h"
#include "graph/shapes.h"

namespace hk {
namespace {

struct Operands {
  const GraphShapes shapes;
  const DeviceScope device;
  const DType dtype;
  const Tensor boxes, sizes;
  BoxPairs args;

  Operands(const Tensor& raw_boxes, const Tensor& image_size, HK_GRAPH_PARAMETERS)
      : shapes(GraphShapes::of_nodes(HK_GRAPH, raw_boxes, "boxes", raw_boxes)),
        device(raw_boxes),
        dtype(floating_dtype(raw_boxes, "boxes")),
        boxes(contiguous(device, raw_boxes)),
        sizes(contiguous(device, image_size, scalar_type(compute_dtype(dtype)))) {
    HK_CHECK(shapes.receiver == shapes.sender,
             "graph: expected the same nodes to send and to receive, got ", shapes.edges.senders,
             " senders and ", shapes.edges.receivers, " receivers");
    check_shape(boxes, "boxes", joined(shapes.receiver, {4}));
    if (!image_size.is_cpu()) check_same_device(image_size, "image_size", boxes, "boxes");
    // With a graph, the Python layer has given each node its image's size.
    const bool one_size = sizes.dim() == 1;
    check_shape(sizes, "image_size", one_size ? Shape{2} : Shape{shapes.receiver[0], 2});
    const double limit = dtype == DType::float16 ? 65504 : 1e38;
    args = {shapes.edges, dtype, boxes.data_ptr(), sizes.data_ptr(), one_size, limit};
  }
};

Tensor box_pair_features(const Tensor& boxes, const Tensor& image_size, HK_GRAPH_PARAMETERS) {
  Operands in(boxes, image_size, HK_GRAPH);
  Tensor output =
      empty(in.device, joined(in.shapes.edge, {BoxPairs::kFeatures}), boxes.scalar_type());
  in.args.output = output.data_ptr();
  dispatch(in.device, in.args);
  return output;
}

Tensor box_pair_features_backward(const Tensor& raw_grad, const Tensor& boxes,
                                  const Tensor& image_size, HK_GRAPH_PARAMETERS) {
  Operands in(boxes, image_size, HK_GRAPH);
  check_alike(raw_grad, "grad", boxes, "boxes");
  check_shape(raw_grad, "grad", joined(in.shapes.edge, {BoxPairs::kFeatures}));
  const Tensor grad = contiguous(in.device, raw_grad);
  const DType compute = compute_dtype(in.dtype);
  const Allocation per_edge(in.device, in.args.edges.count * BoxPairs::kGradients, compute);
  in.args.grad = grad.data_ptr();
  in.args.output = per_edge.as<void>();
  dispatch(in.device, in.args);

  const int64_t nodes = in.args.edges.receivers;
  const Tensor per_side = empty(in.device, joined({2}, shape_of(boxes)), scalar_type(compute));
  for (int side : {0, 1}) {
    void* output =
        static_cast<char*>(per_side.data_ptr()) + side * nodes * 4 * per_side.element_size();
    dispatch(in.device,
             SumEdgeRows{in.args.edges, compute, static_cast<Side>(side), per_edge.as<void>(),
                         BoxPairs::kGradients, 4 * side, 4, output});
  }
  const Shape first_axis{0};
  return contiguous(in.device, torch::stable::sum(per_side, first_axis), boxes.scalar_type());
}

void implement(Library& m) {
  m.impl("box_pair_features", TORCH_BOX(&box_pair_features));
  m.impl("box_pair_features_backward", TORCH_BOX(&box_pair_features_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("box_pair_features(Tensor boxes, Tensor image_size, " HK_GRAPH_SCHEMA ") -> Tensor");
  m.def("box_pair_features_backward(Tensor grad, Tensor boxes, Tensor image_size, " HK_GRAPH_SCHEMA
        ") -> Tensor");
}

HK_IMPLEMENT(implement)

}  // namespace hk
