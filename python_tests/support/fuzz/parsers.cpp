// Feeds each input to every text parser, which must give a sound result or name a line.
// With -DHK_LIBFUZZER -fsanitize=fuzzer it is a libFuzzer target. Otherwise it reads inputs from
// standard input, each after its length in four bytes.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "parsers/amc.cpp"
#include "parsers/cells.h"
#include "parsers/ntu.cpp"
#include "parsers/number_table.cpp"

#define EXPECT(condition) ((condition) || (std::fputs(#condition "\n", stderr), std::abort(), 0))

namespace {

constexpr size_t kMaxFrames = 50;
size_t results = 0;

void read_table(std::string_view text) {
  const auto values = hk::parse_number_table(text, 2, 4, kMaxFrames);
  EXPECT(values.size() % 8 == 0 && values.size() <= 8 * kMaxFrames);
  results += !values.empty();
}

void read_ntu(std::string_view text) {
  const hk::NtuClip clip = hk::parse_ntu(text, kMaxFrames);
  EXPECT(clip.frames <= kMaxFrames);
  for (const auto& [frames, joints] : clip.bodies) {
    EXPECT(joints.size() == frames.size() * hk::kNtuJoints * 3);
    EXPECT(!frames.empty() && size_t(frames.back()) < clip.frames);
  }
  results += !clip.bodies.empty();
}

void read_amc(std::string_view text) {
  const auto motion = hk::parse_amc(text, {{"root", 6}, {"lfemur", 2}, {"ltibia", 1}}, kMaxFrames);
  EXPECT(motion.frames <= kMaxFrames && motion.values.size() == 9 * motion.frames);
  results += motion.frames > 0;
}

// Counting words and converting numbers in place must agree with the plain way.
void read_words(std::string_view text) {
  hk::Lines lines(text);
  for (hk::Words words; lines.next(words);) {
    size_t left = words.count();
    for (; !words.empty(); --left) {
      const std::string word(hk::Words(words).take());
      float value;
      if (!words.take_number(value) || std::isnan(value)) continue;
      EXPECT(value == static_cast<float>(std::strtod(word.c_str(), nullptr)));
    }
    EXPECT(left == 0);
  }
}

// A column's numbers must be those of its texts. Lines stand for rows here, and words for cells.
void read_cells(std::string_view given) {
  std::vector<char> text(given.begin(), given.end());
  std::replace(text.begin(), text.end(), '\n', hk::kRowEnd);
  std::replace(text.begin(), text.end(), ' ', hk::kCellEnd);
  double values[kMaxFrames][2];
  int64_t places[kMaxFrames];
  hk::cell_numbers({text.data(), text.size()}, kMaxFrames, {3, 1}, &values[0][0]);
  const auto texts = hk::cell_texts({text.data(), text.size()}, kMaxFrames, 1, places);
  for (size_t row = 0; row < kMaxFrames; ++row) {
    const std::string cell(texts.at(places[row]));
    if (cell.empty()) EXPECT(std::isnan(values[row][1]));
    if (std::isfinite(values[row][1])) EXPECT(values[row][1] == std::strtod(cell.c_str(), nullptr));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto read : {read_table, read_ntu, read_amc, read_words, read_cells}) {
    try {
      read({reinterpret_cast<const char*>(data), size});
    } catch (const std::invalid_argument& error) {
      EXPECT(std::string_view(error.what()).substr(0, 5) == "line ");
    }
  }
  return 0;
}

#ifndef HK_LIBFUZZER
int main() {
  size_t inputs = 0;
  for (uint32_t size; std::fread(&size, 4, 1, stdin); ++inputs) {
    std::vector<uint8_t> input(size);  // with no room to spare, so that an overrun shows
    EXPECT(size == 0 || std::fread(input.data(), size, 1, stdin));
    LLVMFuzzerTestOneInput(input.data(), size);
  }
  std::printf("%zu %zu\n", inputs, results);
}
#endif
