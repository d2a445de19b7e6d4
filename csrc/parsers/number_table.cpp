#include "parsers/number_table.h"

#include "parsers/lines.h"

namespace hk {

std::vector<float> parse_number_table(std::string_view text, size_t rows, size_t columns,
                                      size_t max_frames) {
  std::vector<float> values;
  Lines lines(text);
  Words words;
  for (bool more = lines.first_with_number(words, columns); more; more = lines.next(words)) {
    if (values.size() == max_frames * rows * columns) {
      lines.fail("has more than the limit of ", max_frames, " frames");
    }
    size_t found = 0;
    while (found < columns && !words.empty()) values.push_back(lines.number(words, ++found));
    if (found < columns || !words.empty()) lines.check_count(found + words.count(), columns);
  }
  if (const size_t spare = values.size() / columns % rows) {
    lines.fail("expected ", rows, " lines a frame, but the last frame has ", spare,
               "; is the file cut short?");
  }
  return values;
}

}  // namespace hk
