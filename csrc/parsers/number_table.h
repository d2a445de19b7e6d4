#pragma once

#include <string_view>
#include <vector>

namespace hk {

// Reads frames of `rows` lines of `columns` numbers. Blank lines and headings before the first
// number are skipped. Throws std::invalid_argument, naming the line.
std::vector<float> parse_number_table(std::string_view text, size_t rows, size_t columns,
                                      size_t max_frames);

}  // namespace hk
