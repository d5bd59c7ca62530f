#include "ir/text/number_literal.hpp"

#include <charconv>
#include <string>
#include <utility>

namespace kiln::ir::text {
namespace {

int base_of(std::string_view text) {
  if (text.size() < 2 || text[0] != '0') {
    return 10;
  }
  switch (text[1]) {
    case 'x':
    case 'X':
      return 16;
    case 'o':
    case 'O':
      return 8;
    case 'b':
    case 'B':
      return 2;
    default:
      return 10;
  }
}

template <class Number, class... Base>
Number convert(std::string_view digits, const Token& token, const Source& source, Base... base) {
  Number number = 0;
  const char* first = digits.data();
  const char* last = first + digits.size();
  const auto [end, error] = std::from_chars(first, last, number, base...);
  if (end != last || error == std::errc::invalid_argument || token.text.ends_with('_')) {
    source.fail_at(token.position, "'{:.40}' is not a number", token.text);
  }
  if (error != std::errc()) {
    source.fail_at(token.position, "this number does not fit in 64 bits");
  }
  return number;
}

}  // namespace

Value parse_number(const Token& token, const Source& source) {
  std::string digits(token.text);
  std::erase(digits, '_');
  const int base = base_of(digits);
  if (base == 10 && digits.find_first_of(".eE") != std::string::npos) {
    return convert<double>(digits, token, source);
  }
  const auto value = convert<std::uint64_t>(digits.substr(base == 10 ? 0 : 2), token, source, base);
  if (base == 10 && digits.starts_with('0') && value != 0) {
    source.fail_at(token.position, "an integer can't start with 0; octal is written 0o17");
  }
  if (std::in_range<std::int64_t>(value)) {
    return Index(static_cast<std::int64_t>(value));
  }
  const NodePtr node = make_node(Constant{{u64, value}}, u64, {});
  return Array{node, node};
}

}  // namespace kiln::ir::text
