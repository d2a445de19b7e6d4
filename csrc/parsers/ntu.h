#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace hk {

constexpr size_t kNtuJoints = 25;

struct NtuBody {
  std::vector<int64_t> frames;  // those that show this body
  std::vector<float> joints;    // [frames, kNtuJoints, 3]
};

struct NtuClip {
  size_t frames = 0;
  std::vector<NtuBody> bodies;  // one for each id, in order of appearance
};

// Reads an NTU RGB+D .skeleton file. Throws std::invalid_argument, naming the line.
NtuClip parse_ntu(std::string_view text, size_t max_frames);

}  // namespace hk
