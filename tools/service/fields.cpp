#include "tools/service/fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "runtime/io/data_file.hpp"
#include "tools/service/refusal.hpp"

namespace kiln::service {

Fields::Fields(std::vector<http::Field> fields, std::string_view main)
    : fields_(std::move(fields)) {
  for (http::Field& field : fields_) {
    if (field.name.empty()) {
      field.name = main;
    }
  }
}

std::vector<http::Field> Fields::take_all(std::string_view name) {
  known_.emplace_back(name);
  std::vector<http::Field> taken;
  std::vector<http::Field> rest;
  for (http::Field& field : fields_) {
    (field.name == name ? taken : rest).push_back(std::move(field));
  }
  fields_ = std::move(rest);
  return taken;
}

std::optional<http::Field> Fields::take(std::string_view name) {
  std::vector<http::Field> taken = take_all(name);
  if (taken.size() > 1) {
    refuse(kBadRequest, "the field '{}' is given twice", name);
  }
  return taken.empty() ? std::nullopt : std::optional(std::move(taken.front()));
}

http::Field Fields::take_required(std::string_view name) {
  std::optional<http::Field> field = take(name);
  if (!field) {
    refuse(kBadRequest, "the field '{}' is missing", name);
  }
  return *std::move(field);
}

std::string Fields::take_text(std::string_view name) {
  return take(name).value_or(http::Field()).value;
}

bool Fields::take_flag(std::string_view name) {
  const std::string text = take(name).value_or(http::Field{.value = "0"}).value;
  if (text != "0" && text != "1" && text != "false" && text != "true") {
    refuse(kBadRequest, "expected '{}' to be 0 or 1, but found '{}'", name, io::excerpt(text));
  }
  return text == "1" || text == "true";
}

std::map<std::string, std::string> Fields::take_family(std::string_view prefix) {
  known_.push_back(std::string(prefix) + "NAME");
  std::map<std::string, std::string> family;
  const auto belongs = [&](const http::Field& field) { return field.name.starts_with(prefix); };
  for (const http::Field& field : fields_) {
    if (belongs(field) && !family.emplace(field.name.substr(prefix.size()), field.value).second) {
      refuse(kBadRequest, "the field '{}' is given twice", io::excerpt(field.name));
    }
  }
  std::erase_if(fields_, belongs);
  return family;
}

void Fields::refuse_leftovers() const {
  if (!fields_.empty()) {
    const std::string known = known_.empty() ? "none" : fmt::to_string(fmt::join(known_, ", "));
    refuse(kBadRequest, "this route has no field '{}'; it has {}",
           io::excerpt(fields_.front().name), known);
  }
}

std::string plain_file_name(std::string_view given, std::string_view otherwise) {
  std::string name(given.substr(given.rfind('/') + 1));
  std::ranges::replace_if(name, [](char c) { return !is_plain_name({&c, 1}); }, '_');
  return is_plain_name(name) ? name : std::string(otherwise);
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= 200 && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '-';
  });
}

}  // namespace kiln::service
