#include "python/number_table.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>
#include <string>

namespace hk {
namespace {

bool is_separator(char c) { return c == ' ' || c == '\t' || c == ',' || c == ';'; }

// Takes the next word off `line`; empty at its end.
std::string_view next_word(std::string_view& line) {
  const auto begin = std::find_if_not(line.begin(), line.end(), is_separator);
  const auto end = std::find_if(begin, line.end(), is_separator);
  const std::string_view word = line.substr(begin - line.begin(), end - begin);
  line.remove_prefix(end - line.begin());
  return word;
}

bool parse_number(std::string_view word, float& value) {
  if (word.size() > 1 && word.front() == '+') word.remove_prefix(1);
  double wide = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), wide);
  value = static_cast<float>(wide);
  return error == std::errc{} && end == word.data() + word.size();
}

}  // namespace

std::vector<float> parse_number_table(std::string_view text, int columns) {
  std::vector<float> values;
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));

    int found = 0;
    for (std::string_view word; !(word = next_word(line)).empty(); ++found) {
      float value;
      if (!parse_number(word, value)) {
        if (values.empty()) break;  // a heading
        throw std::invalid_argument("line " + std::to_string(number) + ": value " +
                                    std::to_string(found + 1) + " is not a number");
      }
      values.push_back(value);
    }
    if (found != 0 && found != columns) {
      throw std::invalid_argument("line " + std::to_string(number) + ": expected " +
                                  std::to_string(columns) + " numbers with decimal points, got " +
                                  std::to_string(found));
    }
  }
  return values;
}

}  // namespace hk
