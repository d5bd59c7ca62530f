// A user's kernel for one target, as plain data. Making one needs no device, and launching one
// needs no compiler.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/target.hpp"
#include "codegen/lower.hpp"
#include "jit/custom/parameter.hpp"
#include "jit/custom/source.hpp"
#include "kiln/kernel.hpp"
#include "runtime/device.hpp"

namespace kiln::custom {

struct Image {
  std::string name;    ///< For people: "scale<float, 4>".
  std::string target;  ///< As `target_name` gives it.
  std::string entry;   ///< The symbol in the binary.
  runtime::Binary binary;
  std::vector<KernelParameter> parameters;
  std::map<std::string, std::string> variables;  ///< Symbols, by name.
  bool takes_fault_record = false;  ///< Ahead of `parameters`, as a checked kernel does.
};

/// What a user's kernel is compiled for, to run on `target`: for a CPU, the emulator.
Target kernel_target(const Target& target);

/// The same from a name: "sm_90a", "emu:gfx90a" or "cpu".
Target kernel_target(std::string_view name);

/// From the cache, or from a compiler. `source` names a kernel.
std::shared_ptr<const Image> build_image(const Source& source, const Target& target);

/// All that the compiler is given. `target` is one that `kernel_target` has made.
codegen::KernelSource translation_unit(const Source& source, const Target& target);

/// PTX, or AMD or CPU assembly.
std::string assembly_of(const Source& source, const Target& target);

/// Types and functions that every user's kernel can use. It needs KILN_WAVE to be defined.
const std::string& prelude();

}  // namespace kiln::custom
