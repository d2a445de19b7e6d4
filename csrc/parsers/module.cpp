// hoikernels._native: what needs Python objects. The ops work without it.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "parsers/amc.h"
#include "parsers/cells.h"
#include "parsers/ntu.h"
#include "parsers/number_table.h"

namespace py = pybind11;

namespace {

template <class Parse, class... Arguments>
auto without_gil(Parse parse, const Arguments&... arguments) {
  py::gil_scoped_release released;
  return parse(arguments...);
}

template <class T, class... Sizes>
py::array_t<T> array_of(const std::vector<T>& values, Sizes... sizes) {
  py::array_t<T> array(std::vector<size_t>{static_cast<size_t>(sizes)...});
  std::copy(values.begin(), values.end(), array.mutable_data());
  return array;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("COMPILER") = HK_COMPILER;
  module.attr("CUDA_VERSION") = HK_CUDA_VERSION;
  module.attr("CUDA_ARCHITECTURES") = HK_CUDA_ARCHITECTURES;

  module.def("parse_number_table",
             [](const py::bytes& text, size_t rows, size_t columns, size_t max_frames) {
               if (rows < 1 || columns < 1)
                 throw std::invalid_argument("rows, columns: expected at least 1");
               const auto values = without_gil(hk::parse_number_table, std::string_view(text), rows,
                                               columns, max_frames);
               return array_of(values, values.size() / columns / rows, rows, columns);
             });

  module.def(
      "cell_numbers", [](const py::bytes& text, size_t rows, const std::vector<size_t>& columns) {
        py::array_t<double> values({rows, columns.size()});
        without_gil(hk::cell_numbers, std::string_view(text), rows, columns, values.mutable_data());
        return values;
      });

  module.def("cell_texts", [](const py::bytes& text, size_t rows, size_t column) {
    py::array_t<int64_t> places(rows);
    const auto texts =
        without_gil(hk::cell_texts, std::string_view(text), rows, column, places.mutable_data());
    return py::make_tuple(texts, places);
  });

  module.def("parse_ntu", [](const py::bytes& text, size_t max_frames) {
    const hk::NtuClip clip = without_gil(hk::parse_ntu, std::string_view(text), max_frames);
    py::list bodies;
    for (const auto& [frames, joints] : clip.bodies) {
      bodies.append(py::make_tuple(array_of(frames, frames.size()),
                                   array_of(joints, frames.size(), hk::kNtuJoints, 3)));
    }
    return py::make_tuple(clip.frames, bodies);
  });

  module.def("parse_amc", [](const py::bytes& text, const hk::AmcBones& bones, size_t max_frames) {
    const auto motion = without_gil(hk::parse_amc, std::string_view(text), bones, max_frames);
    size_t channels = 0;
    for (const auto& bone : bones) channels += bone.second;
    return py::make_tuple(array_of(motion.values, motion.frames, channels), motion.angle_unit);
  });
}
