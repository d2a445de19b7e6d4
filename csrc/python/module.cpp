// hoikernels._native: what needs Python objects. The ops work without it.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include "python/number_table.h"

namespace py = pybind11;

PYBIND11_MODULE(_native, module) {
  module.attr("COMPILER") = HK_COMPILER;
  module.attr("CUDA_VERSION") = HK_CUDA_VERSION;
  module.attr("CUDA_ARCHITECTURES") = HK_CUDA_ARCHITECTURES;

  module.def("parse_number_table", [](std::string_view text, int columns) {
    if (columns < 1) throw std::invalid_argument("columns: expected at least 1");
    const std::vector<float> values = hk::parse_number_table(text, columns);
    const py::ssize_t rows = values.size() / columns;
    return py::array_t<float>({rows, py::ssize_t{columns}}, values.data());
  });
}
