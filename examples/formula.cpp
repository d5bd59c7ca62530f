// Turns a formula in x into a kernel, and tabulates it:  example_formula "sin(x) / (1 + x * x)"
// With no argument it reads one formula a line.
#include <cctype>
#include <cstring>
#include <iostream>
#include <kiln/kiln.hpp>
#include <set>
#include <string>
#include <vector>

namespace {

// The formula is a header of its own, so that a compiler's error points into what was typed.
constexpr const char* kSource = R"(
constexpr double pi = 3.14159265358979323846;

__global__ void tabulate(kiln::Span<double> y, double first, double step) {
  for (const kiln::i64 i : kiln::grid_range(y.size())) {
    const double x = first + i * step;
    y[i] = (
#include "formula"
    );
  }
}
)";

[[noreturn]] void refuse(const std::string& why) {
  throw kiln::Error(kiln::ErrorKind::syntax, "formula: " + why);
}

/// What is typed becomes code, so only arithmetic is let through. Every number becomes a double,
/// so that 1/2 is a half.
std::string to_source(const std::string& formula) {
  static const std::set<std::string> names = {"x",    "pi",  "sin", "cos", "tan",  "tanh", "exp",
                                              "sqrt", "log", "pow", "erf", "fabs", "fmin", "fmax"};
  std::string source;
  int depth = 0;
  for (std::size_t place = 0; place < formula.size();) {
    const unsigned char letter = formula[place];
    std::size_t length = 1;
    if (std::isalpha(letter) != 0) {
      while (std::isalnum(static_cast<unsigned char>(formula[place + length])) != 0) {
        ++length;
      }
    } else if (std::isdigit(letter) != 0 || letter == '.') {
      length = std::strspn(&formula[place], "0123456789.");
    }
    const std::string word = formula.substr(place, length);
    const bool number = std::isdigit(letter) != 0 || letter == '.';
    const bool sign = std::string("+-*/(), ").find(word) != std::string::npos;
    if (!number && !sign && !names.contains(word)) {
      refuse("'" + word + "' is not a number, an operator, x, pi or a known function");
    }
    depth += word == "(" ? 1 : (word == ")" ? -1 : 0);
    if (depth < 0) {
      refuse("a ')' closes nothing");
    }
    // Two signs together could start a comment, or be C++'s -- and ++.
    if (sign && !source.empty() && std::strchr("+-/", source.back()) != nullptr && word != " ") {
      source += ' ';
    }
    source += number && word.find('.') == std::string::npos ? word + "." : word;
    place += length;
  }
  return source;
}

void tabulate(const std::string& formula) {
  const kiln::TypedKernel<kiln::Span<double>, double, double> kernel(
      kiln::Kernel::parse(kSource, "tabulate", {.headers = {{"formula", to_source(formula)}}}));

  constexpr double kStep = 0.5;
  std::vector<double> table(5);
  const auto y = kiln::Tensor::empty({std::ssize(table)}, kiln::f64, kiln::Device::best());
  kernel(y.size(), y, 0.0, kStep);

  std::memcpy(table.data(), y.to_bytes().data(), table.size() * sizeof(double));
  for (std::size_t i = 0; i < table.size(); ++i) {
    std::cout << "f(" << static_cast<double>(i) * kStep << ") = " << table[i] << '\n';
  }
}

bool try_to_tabulate(const std::string& formula) try {
  tabulate(formula);
  return true;
} catch (const kiln::Error& error) {
  std::cerr << error.what() << '\n';
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) {
    return try_to_tabulate(argv[1]) ? 0 : 1;
  }
  bool all_worked = true;
  for (std::string line; std::getline(std::cin, line);) {
    all_worked = try_to_tabulate(line) && all_worked;
  }
  return all_worked ? 0 : 1;
}
