#include "jit/compilers/compiler.hpp"

#include "base/error.hpp"

namespace kiln::detail {

constexpr std::string_view kSymbolLead = "\n// symbol ";

HeaderTable::HeaderTable(const CompileJob& job) {
  if (job.user != nullptr) {
    for (const SourceFile& header : job.user->headers) {
      names.push_back(header.name.c_str());
      texts.push_back(header.text.c_str());
    }
  }
}

std::vector<std::string> wanted_names(const CompileJob& job) {
  if (job.user == nullptr || job.entry.empty()) {
    return {};
  }
  std::vector<std::string> names = job.user->variables;
  names.insert(names.begin(), job.entry);
  return names;
}

void note_symbol(runtime::Binary& binary, std::string_view symbol) {
  binary.portable.append(kSymbolLead).append(symbol);
}

std::vector<std::string> take_symbols(runtime::Binary& binary) {
  std::vector<std::string> symbols;
  std::string& text = binary.portable;
  for (std::size_t last = text.rfind('\n');
       last != std::string::npos && std::string_view(text).substr(last).starts_with(kSymbolLead);
       last = text.rfind('\n')) {
    symbols.insert(symbols.begin(), text.substr(last + kSymbolLead.size()));
    text.erase(last);
  }
  return symbols;
}

Compiler& compiler_for(const Target& target) {
  if (target.emulated) {
    return emulator_compiler();
  }
  switch (target.backend) {
    case Backend::cpu:
      return llvm_compiler();
    case Backend::cuda:
      return nvrtc_compiler();
    case Backend::hip:
      return hiprtc_compiler();
  }
  internal_error("a target has an unknown back end");
}

}  // namespace kiln::detail
