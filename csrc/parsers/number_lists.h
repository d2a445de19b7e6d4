#pragma once

#include <pybind11/numpy.h>

#include <utility>

namespace hk {

// Copies rows, each a list of `width` numbers or, with a width of 0, a number, into one flat
// array. Stops at the first that is anything else, and also returns how many it copied. Unlike
// NumPy, it takes neither text nor booleans for numbers.
inline std::pair<pybind11::array_t<double>, size_t> leading_numbers(const pybind11::list& rows,
                                                                    size_t width) {
  pybind11::array_t<double> values(rows.size() * (width ? width : 1));
  double* out = values.mutable_data();
  const auto copy = [&](PyObject* item) {
    if (!PyFloat_Check(item) && !PyLong_CheckExact(item)) return false;
    *out = PyFloat_AsDouble(item);
    if (*out++ != -1 || !PyErr_Occurred()) return true;
    PyErr_Clear();  // too large
    return false;
  };
  size_t count = 0;
  for (; count < rows.size(); ++count) {
    PyObject* row = PyList_GET_ITEM(rows.ptr(), count);
    bool good = width ? PyList_Check(row) && size_t(PyList_GET_SIZE(row)) == width : copy(row);
    for (size_t k = 0; good && k < width; ++k) good = copy(PyList_GET_ITEM(row, k));
    if (!good) break;
  }
  return {values, count};
}

}  // namespace hk
