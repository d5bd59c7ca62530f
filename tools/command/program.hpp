#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "jit/program.hpp"
#include "kiln/kernel.hpp"
#include "kiln/tensor.hpp"
#include "tools/command/options.hpp"

namespace kiln::command {

/// The file and the function, which may be empty, of FILE[:FUNC].
std::pair<std::string, std::string> split_program_word(const std::string& word);

/// Whether it is a .cu, .cuh or .hip file.
bool is_kernel_file(const std::string& file);

KernelOptions kernel_options(const Options& options);

/// Reads FILE[:FUNC].
detail::Program read_program(const std::string& word);

struct Callable {
  /// With no source, its graph has only the types of the inputs and outputs.
  detail::Program program;
  Function function;
};

/// The program that the command line names, which with a bundle takes its kernels from there.
Callable read_callable(const Options& options, const Device& device);

const std::string& parameter_name(const ir::Node& parameter);

/// "f(x: f32[N, 4], eps: f32)".
std::string signature_of(const ir::Graph& graph);

/// In the order in which the parameters bring them up.
std::vector<std::string> dimension_names(const ir::Graph& graph);

/// The sizes of a program's named dimensions so far, and where each came from.
class DimensionSizes {
 public:
  /// Starts from --dim, and refuses a name that the program lacks.
  DimensionSizes(const ir::Graph& graph, const std::map<std::string, std::int64_t>& given);

  /// Takes sizes from the argument in `source`, which must fit its parameter and the sizes so far.
  void match(const ir::Node& parameter, const Shape& shape, const std::string& source);

  /// Throws, asking for --dim, unless every size is known.
  void require_all() const;

  /// Needs every size to be known.
  Shape shape_of(const ir::Node& node) const;

 private:
  struct Size {
    std::int64_t value = 0;
    std::string source;
  };

  const ir::Graph& graph_;
  std::map<std::string, Size> sizes_;
};

}  // namespace kiln::command
