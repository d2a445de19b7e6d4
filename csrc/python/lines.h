// Lines, words and numbers of a text file, for the parsers.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace hk {

// For one byte or a vector of them.
template <class Bytes>
auto is_separator(Bytes c) {
  return (c == ' ') | (c == '\t') | (c == '\r') | (c == ',') | (c == ';');
}

// The words of one line, taken from the left.
class Words {
 public:
  explicit Words(std::string_view line = {}) : at_(line.data()), end_(at_ + line.size()) {}

  bool empty() {
    while (at_ != end_ && is_separator(*at_)) ++at_;
    return at_ == end_;
  }

  std::string_view take() {
    if (empty()) return {};
    const char* begin = at_;
    while (at_ != end_ && !is_separator(*at_)) ++at_;
    return {begin, static_cast<size_t>(at_ - begin)};
  }

  // Takes a word, and says whether it is a number.
  bool take_number(float& value) {
    if (!empty() && take_short_decimal(value)) return true;
    std::string_view word = take();
    if (word.size() > 1 && word.front() == '+') word.remove_prefix(1);
    double wide = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), wide);
    value = static_cast<float>(wide);
    return error == std::errc{} && end == word.data() + word.size();
  }

  bool starts_with_number() const {
    float value;
    return Words(*this).take_number(value);
  }

  // How many words are left. Counts where they start, 16 bytes at a time.
  size_t count() const {
    using Bytes = signed char __attribute__((vector_size(16)));
    constexpr Bytes kLane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const auto starts_after = [](const char* at) {
      Bytes here, next;
      std::memcpy(&here, at, 16);
      std::memcpy(&next, at + 1, 16);
      return Bytes(is_separator(here) & ~is_separator(next) & 1);
    };
    const auto sum = [](Bytes ones) {
      uint64_t halves[2];
      std::memcpy(halves, &ones, 16);
      return (halves[0] + halves[1]) * 0x0101010101010101 >> 56;
    };
    size_t found = 0;
    if (end_ - at_ <= 16) {
      for (Words rest = *this; !rest.take().empty();) ++found;
      return found;
    }
    const char *at = at_, *last = end_ - 17;
    for (; at < last; at += 16) found += sum(starts_after(at));
    const Bytes unseen = kLane >= static_cast<signed char>(at - last);
    return found + sum(starts_after(last) & unseen) + !is_separator(*at_);
  }

 private:
  // The usual number, such as -0.1234567. Its digits and its power of ten are exact doubles, so
  // one division rounds it as from_chars would.
  bool take_short_decimal(float& value) {
    static constexpr double kPowers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const bool negative = *at_ == '-';
    const char* at = at_ + negative;
    uint64_t digits = 0;
    const auto take_digits = [&] {
      const char* begin = at;
      for (; at != end_ && static_cast<unsigned>(*at - '0') < 10; ++at) {
        digits = digits * 10 + (*at - '0');
      }
      return at - begin;
    };
    const auto whole = take_digits();
    if (at != end_ && *at == '.') ++at;
    const auto decimals = take_digits();
    if (whole == 0 || whole + decimals > 15 || (at != end_ && !is_separator(*at))) return false;
    value =
        static_cast<float>(static_cast<int64_t>(digits) / kPowers[decimals]) * (1 - 2 * negative);
    at_ = at;
    return true;
  }

  const char *at_, *end_;
};

// The lines that hold a word. They end in LF, CRLF or, throughout, CR.
class Lines {
 public:
  explicit Lines(std::string_view text)
      : rest_(text), ending_(text.find('\n') == text.npos ? '\r' : '\n') {
    if (rest_.substr(0, 3) == "\xEF\xBB\xBF") rest_.remove_prefix(3);
  }

  bool next(Words& words) {
    while (!rest_.empty()) {
      const std::string_view line = rest_.substr(0, rest_.find(ending_));
      rest_.remove_prefix(std::min(rest_.size(), line.size() + 1));
      ++number_;
      words = Words(line);
      if (!words.empty()) return true;
    }
    return false;
  }

  // Skips a heading: all lines before the first that starts with a number.
  bool first_with_number(Words& words) {
    while (next(words)) {
      if (words.starts_with_number()) return true;
    }
    return false;
  }

  // `place` counts the line's words from 1.
  float number(Words& words, size_t place) const {
    float value;
    if (!words.take_number(value)) fail("value " + std::to_string(place) + " is not a number");
    return value;
  }

  void check_count(size_t found, size_t expected) const {
    if (found == expected) return;
    fail("expected " + std::to_string(expected) + " numbers with decimal points, got " +
         std::to_string(found));
  }

  [[noreturn]] void fail(const std::string& complaint) const {
    throw std::invalid_argument("line " + std::to_string(std::max<size_t>(number_, 1)) + ": " +
                                complaint);
  }

 private:
  std::string_view rest_;
  char ending_;
  size_t number_ = 0;
};

}  // namespace hk
