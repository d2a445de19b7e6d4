#include "parsers/amc.h"

#include <unordered_map>

#include "parsers/lines.h"

namespace hk {
namespace {

std::string lower_case(std::string_view word) {
  std::string lower(word);
  for (char& c : lower) c += c >= 'A' && c <= 'Z' ? 'a' - 'A' : 0;
  return lower;
}

}  // namespace

AmcMotion parse_amc(std::string_view text, const AmcBones& bones, size_t max_frames) {
  struct Slot {
    size_t first, channels, last_frame;
  };
  std::unordered_map<std::string, Slot> slots;
  size_t width = 0;
  for (const auto& [name, channels] : bones) {
    slots[name] = {width, channels, 0};
    width += channels;
  }

  AmcMotion motion;
  Lines lines(text);
  const auto check_frame_is_whole = [&] {
    for (const auto& [name, channels] : bones) {
      if (slots[name].last_frame == motion.frames) continue;
      lines.fail("frame ", motion.frames, " ends with no line for '", name,
                 "'; is the file cut short?");
    }
  };
  for (Words words; lines.next(words);) {
    const bool is_frame_number = words.starts_with_number();
    const std::string word = lower_case(words.take());
    const auto found = slots.find(word);
    if (is_frame_number && words.empty()) {
      check_frame_is_whole();
      if (++motion.frames > max_frames) {
        lines.fail("has more than the limit of ", max_frames, " frames");
      }
      motion.values.resize(motion.frames * width);
    } else if (found != slots.end()) {
      Slot& slot = found->second;
      if (slot.last_frame == motion.frames) {
        lines.fail("expected a frame number before this line for '", word, "'");
      }
      slot.last_frame = motion.frames;
      lines.check_count(words.count(), slot.channels);
      float* values = motion.values.data() + (motion.frames - 1) * width + slot.first;
      for (size_t k = 0; k < slot.channels; ++k) values[k] = lines.number(words, k + 1);
    } else if (word == ":degrees" || word == ":radians") {
      motion.angle_unit = word.substr(1, 3);
    } else if (motion.frames > 0 && word.front() != '#') {
      lines.fail("expected a frame number, or a bone that can move in the .asf file");
    }
  }
  check_frame_is_whole();
  return motion;
}

}  // namespace hk
