// Columns of a table whose quotes have been resolved. ASCII's record separator ends each row, and
// its unit separator parts the cells. A row that is too short has empty cells at its end.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <limits>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace hk {

constexpr char kRowEnd = '\x1e', kCellEnd = '\x1f';

// Removes what comes before `end` from `rest`, with that mark, and returns it.
inline std::string_view take_until(char end, std::string_view& rest) {
  const std::string_view taken = rest.substr(0, rest.find(end));
  rest.remove_prefix(std::min(rest.size(), taken.size() + 1));
  return taken;
}

inline double cell_value(std::string_view cell) {
  while (!cell.empty() && cell.front() == ' ') cell.remove_prefix(1);
  while (!cell.empty() && cell.back() == ' ') cell.remove_suffix(1);
  if (cell.empty()) return std::numeric_limits<double>::quiet_NaN();
  double value = 0;
  const char* end = cell.data() + cell.size();
  const auto [stop, error] = std::from_chars(cell.data(), end, value);
  return error == std::errc{} && stop == end ? value : std::numeric_limits<double>::infinity();
}

// Fills `values` [rows, columns]. An empty cell gives NaN. One that is no plain number gives
// infinity, so that the caller looks at it again.
inline void cell_numbers(std::string_view text, size_t rows, const std::vector<size_t>& columns,
                         double* values) {
  if (columns.empty()) return;
  std::vector<std::string_view> cells(*std::max_element(columns.begin(), columns.end()) + 1);
  for (size_t row = 0; row < rows; ++row) {
    std::string_view rest = take_until(kRowEnd, text);
    for (std::string_view& cell : cells) cell = take_until(kCellEnd, rest);
    for (const size_t column : columns) *values++ = cell_value(cells[column]);
  }
}

// The different cells of a column, as they first come. Fills `places` [rows] with each row's.
inline std::vector<std::string_view> cell_texts(std::string_view text, size_t rows, size_t column,
                                                int64_t* places) {
  std::vector<std::string_view> texts;
  std::unordered_map<std::string_view, int64_t> known;
  for (size_t row = 0; row < rows; ++row) {
    std::string_view rest = take_until(kRowEnd, text);
    for (size_t passed = 0; passed < column; ++passed) take_until(kCellEnd, rest);
    const auto [entry, is_new] = known.try_emplace(take_until(kCellEnd, rest), texts.size());
    if (is_new) texts.push_back(entry->first);
    places[row] = entry->second;
  }
  return texts;
}

}  // namespace hk
