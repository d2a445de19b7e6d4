#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hk {

// The start and the end, one after the other, of each object that lies two levels deep in JSON
// text, as in {"key": [{...}, {...}]}. It checks nothing: that is left to the parser of the pieces.
inline std::vector<int64_t> inner_json_objects(std::string_view text) {
  std::vector<int64_t> spans;
  int64_t depth = 0, start = -1;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
    } else if (c == '{' || c == '[') {
      if (depth++ == 2) start = c == '{' ? at : -1;
    } else if ((c == '}' || c == ']') && --depth == 2 && start >= 0) {
      spans.insert(spans.end(), {start, static_cast<int64_t>(at + 1)});
      start = -1;
    }
  }
  return spans;
}

}  // namespace hk
