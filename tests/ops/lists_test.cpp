// The lists of operations agree, so one that is added to only some of them is named here.
#include <doctest/doctest.h>

#include <cctype>
#include <set>
#include <sstream>
#include <string>

#include "ops/program_text.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

using Names = std::set<std::string>;

Names names_in_program_text() {
  Names names;
  for (const ir::text::Operation& operation : ops::text_library().operations) {
    // The others are syntax, such as "[]" and ".T".
    if (std::isalpha(operation.name.front()) != 0 && !operation.name.starts_with("prim_")) {
      names.emplace(operation.name);
    }
  }
  return names;
}

/// The words between backticks in the tables of a page.
Names names_in_tables(const std::string& page) {
  Names names;
  std::istringstream lines(contents_of(page));
  for (std::string line; std::getline(lines, line);) {
    bool is_code = false;
    std::string word;
    for (const char letter : line) {
      if (std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_') {
        word += letter;
        continue;
      }
      if (is_code && line.starts_with('|')) {
        names.insert(word);
      }
      word.clear();
      is_code = is_code != (letter == '`');
    }
  }
  return names;
}

/// The functions that a public header exports, but for operators.
Names names_in_header(const std::string& header) {
  Names names;
  std::istringstream lines(contents_of(header));
  for (std::string line; std::getline(lines, line);) {
    const std::string head = line.substr(0, line.find('('));
    if (head.starts_with("KILN_API ") && head.find("operator") == std::string::npos) {
      names.insert(head.substr(head.rfind(' ') + 1));
    }
  }
  return names;
}

void check_all_are_among(const Names& names, const Names& others, const std::string& place) {
  REQUIRE(!names.empty());
  for (const std::string& name : names) {
    CHECK_MESSAGE(others.contains(name), name, " is missing from ", place);
  }
}

TEST_CASE("each operation of the C++ API is in program text, and so in Python") {
  Names in_cpp = names_in_header(KILN_SOURCE "/include/kiln/ops.hpp");
  in_cpp.erase("slice");   // It is written x[a:b] there.
  in_cpp.erase("stddev");  // It is NumPy's `std` there.
  check_all_are_among(in_cpp, names_in_program_text(), "the tables in ops/text/");
}

TEST_CASE("each operation of program text is in the manual") {
  check_all_are_among(names_in_program_text(), names_in_tables(KILN_SOURCE "/docs/language.md"),
                      "the tables of docs/language.md");
}

}  // namespace
}  // namespace kiln::test
