// What the JSON library leaves unchecked in input that can't be trusted.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

namespace kiln {

/// Throws a json::exception unless `value` is one. The library's own conversion would cut a large
/// integer short, and is undefined for a large float.
template <std::integral Integer>
Integer whole_number(const nlohmann::json& value) {
  const bool fits =
      value.is_number_unsigned()
          ? std::in_range<Integer>(value.get<std::uint64_t>())
          : value.is_number_integer() && std::in_range<Integer>(value.get<std::int64_t>());
  if (!fits) {
    constexpr int kNumberOverflow = 406;
    throw nlohmann::json::out_of_range::create(
        kNumberOverflow, "a field is not a whole number, or is out of range", nullptr);
  }
  return value.get<Integer>();
}

template <std::integral Integer>
std::vector<Integer> whole_numbers(const nlohmann::json& list) {
  std::vector<Integer> numbers;
  for (const nlohmann::json& value : list.get_ref<const nlohmann::json::array_t&>()) {
    numbers.push_back(whole_number<Integer>(value));
  }
  return numbers;
}

/// For a pass of `sax_parse` that looks at a document's structure before it is built.
class JsonStructureVisitor : public nlohmann::json::json_sax_t {
 public:
  bool null() final { return true; }
  bool boolean(bool /*value*/) final { return true; }
  bool number_integer(std::int64_t /*value*/) final { return true; }
  bool number_unsigned(std::uint64_t /*value*/) final { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) final { return true; }
  bool string(std::string& /*value*/) final { return true; }
  bool binary(nlohmann::json::binary_t& /*value*/) final { return true; }

  bool start_object(std::size_t /*size*/) final { return enter(); }
  bool start_array(std::size_t /*size*/) final { return enter(); }
  bool end_object() final { return leave(); }
  bool end_array() final { return leave(); }

 private:
  /// Into and out of an object or an array. False ends the pass.
  virtual bool enter() = 0;
  virtual bool leave() = 0;
};

}  // namespace kiln
