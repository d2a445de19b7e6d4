// Lines, words and numbers of a text file, for the parsers.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace hk {

// For one byte or a vector of them.
template <class Bytes>
auto is_separator(Bytes c) {
  return (c == ' ') | (c == '\t') | (c == '\r') | (c == ',') | (c == ';') | (c == '"');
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
    if (empty()) return false;
    const bool has_plus = end_ - at_ > 1 && at_[0] == '+' && at_[1] != '-';
    double wide = 0;  // so that a number beyond float's range becomes 0 or infinite
    const auto [stop, error] = std::from_chars(at_ + has_plus, end_, wide);
    value = static_cast<float>(wide);
    if (error == std::errc{} && (stop == end_ || is_separator(*stop))) {
      at_ = stop;
      return true;
    }
    take();
    return false;
  }

  bool starts_with_number() const {
    float value;
    return Words(*this).take_number(value);
  }

  // How many words are left. On a line of usual length, counts their starts 16 bytes at a time.
  size_t count() const {
    if (end_ - at_ <= 16 || end_ - at_ > 256) {
      size_t found = 0;
      for (Words rest = *this; !rest.take().empty();) ++found;
      return found;
    }
    using Bytes = unsigned char __attribute__((vector_size(16)));
    const auto starts_after = [](const char* at) {
      Bytes here, next;
      std::memcpy(&here, at, 16);
      std::memcpy(&next, at + 1, 16);
      return Bytes(is_separator(here) & ~is_separator(next) & 1);
    };
    const char *at = at_, *last = end_ - 17;
    Bytes starts = {};
    for (; at < last; at += 16) starts += starts_after(at);
    constexpr Bytes kLane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    starts += starts_after(last) & Bytes(kLane >= static_cast<unsigned char>(at - last));
    uint64_t halves[2];
    std::memcpy(halves, &starts, 16);
    return ((halves[0] + halves[1]) * kOnes >> 56) + !is_separator(*at_);
  }

 private:
  static constexpr uint64_t kOnes = 0x0101010101010101;  // in each byte

  const char *at_, *end_;
};

// The lines that hold a word. They end in LF, CRLF or, throughout, CR.
class Lines {
 public:
  explicit Lines(std::string_view text)
      : rest_(text.substr(0, text.find_last_not_of('\n') + 1)),
        ending_(rest_.find('\n') == text.npos ? '\r' : '\n') {
    if (rest_.substr(0, 256).find('\0') != text.npos) fail("not plain text; save it as UTF-8");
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

  // Skips a heading: all lines before the first that starts with a number, or that is a row of
  // `columns` numbers but for a spoilt first one.
  bool first_with_number(Words& words, size_t columns) {
    while (next(words)) {
      if (words.starts_with_number()) return true;
      Words rest = words;
      rest.take();
      size_t numbers = 0;
      for (float value; rest.take_number(value);) ++numbers;
      if (numbers > 0 && numbers + 1 == columns && words.count() == columns) return true;
    }
    return false;
  }

  // `place` counts the line's words from 1.
  float number(Words& words, size_t place) const {
    float value;
    if (!words.take_number(value)) fail("value ", place, " is not a number");
    return value;
  }

  void check_count(size_t found, size_t expected) const {
    if (found != expected) fail("expected ", expected, " numbers with decimal points, got ", found);
  }

  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void fail(Parts... parts) const {
    std::string message = "line " + std::to_string(std::max<size_t>(number_, 1)) + ": ";
    const auto append = [&](auto part) {
      if constexpr (std::is_integral_v<decltype(part)>) {
        message += std::to_string(part);
      } else {
        message += part;
      }
    };
    (append(parts), ...);
    throw std::invalid_argument(message);
  }

 private:
  std::string_view rest_;
  char ending_;
  size_t number_ = 0;
};

}  // namespace hk
