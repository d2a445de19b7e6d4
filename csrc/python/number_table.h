#pragma once

#include <string_view>
#include <vector>

namespace hk {

// Reads lines of `columns` numbers, separated by spaces, tabs, commas or semicolons. Blank lines
// and headings before the first number are skipped. Throws std::invalid_argument, naming the line.
std::vector<float> parse_number_table(std::string_view text, int columns);

}  // namespace hk
