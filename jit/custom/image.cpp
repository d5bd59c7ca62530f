#include "jit/custom/image.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "codegen/gpu_source/check_source.hpp"
#include "embedded/custom.hpp"
#include "embedded/prelude.hpp"
#include "jit/custom/checked_source.hpp"
#include "jit/custom/declarations.hpp"
#include "jit/custom/diagnostics.hpp"
#include "jit/custom/includes.hpp"
#include "jit/custom/signature.hpp"
#include "jit/kernel_cache.hpp"

namespace kiln::custom {
namespace {

/// `compile()`, whose errors then name the user's files.
template <class Compile>
auto with_diagnostics(const Source& source, const Compile& compile) {
  try {
    return compile();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::compile) {
      throw;
    }
    throw Error(ErrorKind::compile, explain_failure(error.what(), source));
  }
}

std::string adapted(const std::string& text, const Source& source, const Target& target) {
  const std::string checked = source.checks.any() ? adapt_for_checks(text) : text;
  return target.emulated ? adapt_for_emulator(checked) : checked;
}

// A vendor's own `assert` leaves the device unusable when it fails.
std::string checks_prelude(const Source& source) {
  return fmt::format("#line 1 \"kiln/checks.cuh\"\n{}{}",
                     codegen::user_checks_source(source.checks, source.name),
                     source.checks.assertions ? "#undef assert\n#define assert KILN_ASSERT\n" : "");
}

}  // namespace

Target kernel_target(const Target& target) {
  return target.is_gpu() ? target : emulator_for_cpu();
}

Target kernel_target(std::string_view name) {
  return kernel_target(parse_full_target(name));
}

const std::string& prelude() {
  using namespace embedded;
  static const Immortal<std::string> text(
      fmt::format("#line 1 \"kiln/prelude.cuh\"\nnamespace kiln::scalar {{\n{}{}{}}}\n{}{}{}{}{}",
                  prelude_core, prelude_f16, prelude_bf16, custom_basics, custom_views,
                  custom_waves, custom_atomics, custom_signature));
  return *text;
}

codegen::KernelSource translation_unit(const Source& source, const Target& target) {
  auto user = std::make_shared<detail::UserSource>(
      detail::UserSource{.headers = source.headers,
                         .variables = source.variables,
                         .has_launch_bounds = source.has_launch_bounds});
  for (detail::SourceFile& header : user->headers) {
    header.text = adapted(header.text, source, target);
  }
  std::string digest = source.fingerprint().hex();
  if (!source.outside.empty()) {
    user->toolkit_folders = detail::compiler_for(target).toolkit_folders();
    digest += toolkit_digest(source.outside, user->toolkit_folders);
  }
  // The user's macros come after the prelude, whose own names they then can't disturb.
  std::string text = fmt::format("// {}\n#define KILN_WAVE {}\n{}{}#line 1 \"{}\"\n{}{}", digest,
                                 target.wave, checks_prelude(source), prelude(), kDefinesLabel,
                                 source.defines, adapted(source.text, source, target));
  if (!source.name.empty()) {
    text += fmt::format("#line 1 \"{}\"\nKILN_SIGNATURE({})\n", kNameLabel, source.name);
  }
  return {source.name, std::move(text), std::move(user)};
}

std::shared_ptr<const Image> build_image(const Source& source, const Target& target) {
  ensure(!source.name.empty(), "no kernel was chosen");
  const Target compiled_for = kernel_target(target);
  const codegen::KernelSource unit = translation_unit(source, compiled_for);
  auto image = std::make_shared<Image>();
  image->name = source.name;
  image->target = compiled_for.full_name();
  image->binary = *with_diagnostics(source, [&] {
    return detail::build_binaries(compiled_for, {&unit, 1}, source.fast_math).front();
  });

  const std::vector<std::string> symbols = detail::take_symbols(image->binary);
  ensure(symbols.size() == 1 + source.variables.size(), "a kernel's binary lacks its symbols");
  image->entry = symbols.front();
  for (std::size_t number = 0; number < source.variables.size(); ++number) {
    image->variables.emplace(source.variables[number], symbols[number + 1]);
  }
  image->parameters = read_signature(image->binary);
  if (source.checks.any()) {
    hide_fault_record(*image);
  }
  if (source.parameter_names.size() == image->parameters.size()) {
    for (std::size_t number = 0; number < image->parameters.size(); ++number) {
      image->parameters[number].name = source.parameter_names[number];
    }
  }
  return image;
}

std::string assembly_of(const Source& source, const Target& target) {
  const Target compiled_for = kernel_target(target);
  const codegen::KernelSource unit = translation_unit(source, compiled_for);
  return with_diagnostics(source, [&] {
    return detail::build_assembly(
        {compiled_for, unit.text, unit.entry, source.fast_math, unit.user.get()});
  });
}

}  // namespace kiln::custom
