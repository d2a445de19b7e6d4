#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hk {

// The bones that move, in lower case, each with its number of channels.
using AmcBones = std::vector<std::pair<std::string, size_t>>;

struct AmcMotion {
  size_t frames = 0;
  std::vector<float> values;  // [frames, channels], in the order of the AmcBones
  std::string angle_unit;     // "deg" or "rad"; empty if the file does not say
};

// Reads an Acclaim motion file. Throws std::invalid_argument, naming the line.
AmcMotion parse_amc(std::string_view text, const AmcBones& bones, size_t max_frames);

}  // namespace hk
