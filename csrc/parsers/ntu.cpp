#include "parsers/ntu.h"

#include <map>

#include "parsers/lines.h"

namespace hk {
namespace {

constexpr size_t kBodyFields = 10, kJointFields = 12;
constexpr size_t kMaxBodies = 1000;  // in a clip

// Digits only: 17-digit ids that differ can be equal as doubles.
uint64_t whole_number(const Lines& lines, std::string_view word, const char* what) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc{} || end != word.data() + word.size()) {
    lines.fail("expected ", what, ", a whole number");
  }
  return value;
}

uint64_t count_on(const Lines& lines, Words words, const char* what) {
  if (words.count() != 1) lines.fail("expected ", what, " alone on its line");
  return whole_number(lines, words.take(), what);
}

}  // namespace

NtuClip parse_ntu(std::string_view text, size_t max_frames) {
  NtuClip clip;
  Lines lines(text);
  Words words;
  if (!lines.first_with_number(words, 1)) {
    if (Lines(text).next(words)) lines.fail("found no frame count in the file");
    return clip;
  }
  clip.frames = count_on(lines, words, "the frame count");
  if (clip.frames > max_frames) {
    lines.fail("claims ", clip.frames, " frames, more than the limit of ", max_frames);
  }

  std::map<uint64_t, size_t> body_of_id;
  for (int64_t frame = 0; frame < static_cast<int64_t>(clip.frames); ++frame) {
    const auto advance = [&]() -> Words& {
      if (lines.next(words)) return words;
      lines.fail("ends in frame ", frame + 1, " of ", clip.frames, "; is the file cut short?");
    };
    const uint64_t bodies = count_on(lines, advance(), "a body count");
    if (bodies > kMaxBodies) {
      lines.fail("claims ", bodies, " bodies, more than the limit of ", kMaxBodies);
    }
    for (uint64_t left = bodies; left > 0; --left) {
      lines.check_count(advance().count(), kBodyFields);
      const uint64_t id = whole_number(lines, words.take(), "a body id");
      const auto [entry, is_new] = body_of_id.try_emplace(id, clip.bodies.size());
      if (body_of_id.size() > kMaxBodies) {
        lines.fail("has more than the limit of ", kMaxBodies, " bodies");
      }
      NtuBody& body = is_new ? clip.bodies.emplace_back() : clip.bodies[entry->second];
      if (!is_new && body.frames.back() == frame) {
        lines.fail("body ", id, " is in this frame twice");
      }
      if (const uint64_t n = count_on(lines, advance(), "a joint count"); n != kNtuJoints) {
        lines.fail("expected ", kNtuJoints, " joints, got ", n);
      }
      float pose[kNtuJoints * 3];
      for (size_t joint = 0; joint < kNtuJoints; ++joint) {
        advance();
        for (size_t k = 0; k < 3; ++k) pose[joint * 3 + k] = lines.number(words, k + 1);
        lines.check_count(3 + words.count(), kJointFields);
      }
      body.frames.push_back(frame);
      body.joints.insert(body.joints.end(), std::begin(pose), std::end(pose));
    }
  }
  if (lines.next(words)) {
    lines.fail("goes on after the ", clip.frames, " frames that it claims");
  }
  return clip;
}

}  // namespace hk
