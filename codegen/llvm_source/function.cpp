#include "codegen/llvm_source/function.hpp"

#include "base/dtype.hpp"

namespace kiln::codegen::llvm_source {
namespace {

bool is_native_float(DType dtype) {
  return dtype == f32 || dtype == f64;
}

int bits_of(DType dtype) {
  return dtype == boolean ? 1 : dtype_bits(dtype);
}

std::string scalar_literal(Scalar value) {
  if (value.dtype == boolean) {
    return value.bits != 0 ? "true" : "false";
  }
  if (is_native_float(value.dtype)) {
    return fmt::format("bitcast (i{} u0x{:X} to {})", bits_of(value.dtype), value.bits,
                       type_name({value.dtype}));
  }
  const int unused_bits = 64 - bits_of(value.dtype);
  return std::to_string(static_cast<std::int64_t>(value.bits << unused_bits) >> unused_bits);
}

}  // namespace

std::string Term::typed() const {
  return type_name(type) + " " + name;
}

std::string type_name(Type type) {
  if (type.lanes > 1) {
    return fmt::format("<{} x {}>", type.lanes, type_name({type.dtype}));
  }
  if (is_native_float(type.dtype)) {
    return type.dtype == f32 ? "float" : "double";
  }
  return fmt::format("i{}", bits_of(type.dtype));
}

std::string type_suffix(Type type) {
  const std::string scalar =
      fmt::format("{}{}", is_native_float(type.dtype) ? 'f' : 'i', bits_of(type.dtype));
  return type.lanes > 1 ? fmt::format("v{}{}", type.lanes, scalar) : scalar;
}

bool Function::has(std::string_view feature) const {
  return (target_.cpu_features + ",").find(fmt::format("{},", feature)) != std::string::npos;
}

Term Function::constant(Scalar value, int lanes) {
  Term scalar{this, {value.dtype}, scalar_literal(value)};
  if (lanes == 1) {
    return scalar;
  }
  return {this, {value.dtype, lanes}, fmt::format("splat ({})", scalar.typed())};
}

Term Function::call(Type result, std::string_view callee, std::span<const Term> arguments) {
  std::string types;
  std::string values;
  for (const Term& argument : arguments) {
    const char* separator = types.empty() ? "" : ", ";
    types += separator + type_name(argument.type);
    values += separator + argument.typed();
  }
  // Without `nobuiltin`, LLVM would work out calls on constants its own way, and fusing could then
  // change a value.
  const char* attributes =
      callee.starts_with("llvm.") ? "" : " nobuiltin nounwind willreturn memory(none)";
  declare(fmt::format("declare {} @{}({}){}", type_name(result), callee, types, attributes));
  return term(result, "call {} @{}({})", type_name(result), callee, values);
}

std::string Function::allocate(std::string_view type, int alignment) {
  std::string name = "%" + fresh_name("local");
  allocations_ += fmt::format("  {} = alloca {}, align {}\n", name, type, alignment);
  return name;
}

std::string Function::fresh_name(std::string_view stem) {
  return fmt::format("{}{}", stem, names_made_++);
}

void Function::begin_block(const std::string& label) {
  code_ += label + ":\n";
  block_ = label;
}

void Function::when(const Term& condition, const std::function<void()>& body) {
  const std::string then = fresh_name("then");
  run("br {}, label %{}, label %{}.end", condition.typed(), then, then);
  begin_block(then);
  body();
  run("br label %{}.end", then);
  begin_block(then + ".end");
}

Term Function::when(const Term& condition, const Term& fallback,
                    const std::function<Term()>& body) {
  const std::string skipped_from = block_;
  std::string computed_in;
  Term computed;
  when(condition, [&] {
    computed = body();
    computed_in = block_;
  });
  return term(fallback.type, "phi {} [{}, %{}], [{}, %{}]", type_name(fallback.type), fallback.name,
              skipped_from, computed.name, computed_in);
}

}  // namespace kiln::codegen::llvm_source
