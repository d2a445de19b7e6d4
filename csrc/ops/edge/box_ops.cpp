#include "core/broadcast/call.h"
#include "core/graph/shapes.h"
#include "ops/aggregate/args.h"
#include "ops/edge/args.h"

namespace hk {
namespace {

struct Operands {
  const GraphShapes shapes;
  const DeviceScope device;
  const DType dtype;
  const Tensor boxes, sizes;
  MapCall call;

  Operands(const Tensor& raw_boxes, const Tensor& image_size, HK_GRAPH_PARAMETERS)
      : shapes(GraphShapes::of_nodes(HK_GRAPH, raw_boxes, "boxes", raw_boxes)),
        device(raw_boxes),
        dtype(floating_dtype(raw_boxes, "boxes")),
        boxes(contiguous(device, raw_boxes)),
        sizes(contiguous(device, image_size, scalar_type(compute_dtype(dtype)))),
        call(device, dtype, shapes.edge) {
    HK_CHECK(shapes.receiver == shapes.sender,
             "graph: expected the same nodes to send and to receive, got ", shapes.edges.senders,
             " senders and ", shapes.edges.receivers, " receivers");
    check_shape(boxes, "boxes", joined(shapes.receiver, {4}));
    if (!image_size.is_cpu()) check_same_device(image_size, "image_size", boxes, "boxes");
    // With a graph, the Python layer has given each node its image's size.
    const bool one_size = sizes.dim() == 1;
    check_shape(sizes, "image_size", one_size ? Shape{2} : Shape{shapes.receiver[0], 2});
    const Edges& edges = shapes.edges;
    const int64_t size_stride = one_size ? 0 : 2;
    input_both_ends(boxes);
    if (edges.packed) {
      call.gathered_input({sizes, 1, "image_size"}, {0}, one_size ? nullptr : edges.table, 1,
                          size_stride);
    } else {
      call.gathered_input({sizes, 1, "image_size"}, {size_stride, 0, 0}, nullptr, 1, 0);
    }
  }

  void input_both_ends(const Tensor& per_node) {
    const Edges& edges = shapes.edges;
    const RecordTensor records{per_node, 1, "boxes"};
    if (edges.packed) {
      call.gathered_input(records, {0}, edges.table, 1, 4);
      call.gathered_input(records, {0}, edges.table + edges.count, 1, 4);
    } else {
      call.gathered_input(records, {4 * edges.rows, 4, 0}, nullptr, 1, 0);
      call.gathered_input(records, {4 * edges.rows, 0, 4}, nullptr, 1, 0);
    }
  }

  // With a tangent of the boxes, gives how the pass's output changes along it.
  void run(bool backward, const OptionalTensor& given_tangent) {
    OptionalTensor tangent;
    if (given_tangent) {
      check_alike(*given_tangent, "tangent", boxes, "boxes");
      check_shape(*given_tangent, "tangent", shape_of(boxes));
      tangent = contiguous(device, *given_tangent);
      input_both_ends(*tangent);
    }
    const double limit = dtype == DType::float16 ? 65504 : 1e38;  // keeps features finite
    call.run(
        [&](const RecordMap& map) {
          dispatch(device, BoxPairs{map, backward, tangent.has_value()});
        },
        {limit});
  }
};

Tensor features_along(const Tensor& boxes, const Tensor& image_size, HK_GRAPH_PARAMETERS,
                      const OptionalTensor& tangent) {
  Operands in(boxes, image_size, HK_GRAPH);
  Tensor output = in.call.output({BoxPairs::kFeatures}, in.dtype);
  in.run(false, tangent);
  return output;
}

Tensor box_pair_features(const Tensor& boxes, const Tensor& image_size, HK_GRAPH_PARAMETERS) {
  return features_along(boxes, image_size, HK_GRAPH, std::nullopt);
}

Tensor box_pair_features_backward(const Tensor& grad, const Tensor& boxes, const Tensor& image_size,
                                  HK_GRAPH_PARAMETERS, const OptionalTensor& tangent) {
  Operands in(boxes, image_size, HK_GRAPH);
  check_alike(grad, "grad", boxes, "boxes");
  check_shape(grad, "grad", joined(in.shapes.edge, {BoxPairs::kFeatures}));
  const DType compute = compute_dtype(in.dtype);
  in.call.input({grad, 1, "grad"});
  const Tensor per_edge = in.call.output({BoxPairs::kGradients}, compute);
  in.run(true, tangent);

  const int64_t nodes = in.shapes.edges.receivers;
  const Tensor per_side = empty(in.device, joined({2}, shape_of(boxes)), scalar_type(compute));
  for (int side : {0, 1}) {
    void* output =
        static_cast<char*>(per_side.data_ptr()) + side * nodes * 4 * per_side.element_size();
    const Rows corners{static_cast<char*>(per_edge.data_ptr()) + side * 4 * per_edge.element_size(),
                       BoxPairs::kGradients};
    dispatch(in.device, WeightedSum::of_edge_rows(in.shapes.edges, compute, static_cast<Side>(side),
                                                  corners, 4, output));
  }
  const Shape first_axis{0};
  const Tensor total =
      allocating(in.device, [&] { return torch::stable::sum(per_side, first_axis); });
  return contiguous(in.device, total, boxes.scalar_type());
}

void implement(Library& m) {
  m.impl("box_pair_features", TORCH_BOX(&box_pair_features));
  m.impl("box_pair_features_jvp", TORCH_BOX(&features_along));
  m.impl("box_pair_features_backward", TORCH_BOX(&box_pair_features_backward));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(hoikernels, m) {
  m.def("box_pair_features(Tensor boxes, Tensor image_size, " HK_GRAPH_SCHEMA ") -> Tensor");
  m.def("box_pair_features_backward(Tensor grad, Tensor boxes, Tensor image_size, " HK_GRAPH_SCHEMA
        ", Tensor? tangent) -> Tensor");
  m.def("box_pair_features_jvp(Tensor boxes, Tensor image_size, " HK_GRAPH_SCHEMA
        ", Tensor? tangent) -> Tensor");
}

HK_IMPLEMENT(implement)

}  // namespace hk
