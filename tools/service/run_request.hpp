// What a request to run a program asks for.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "jit/program.hpp"
#include "kiln/jit.hpp"
#include "runtime/io/array.hpp"
#include "runtime/io/safetensors.hpp"
#include "tools/service/fields.hpp"
#include "tools/service/residents.hpp"

namespace kiln::service {

class RunRequest {
 public:
  explicit RunRequest(Fields& fields);

  const detail::ProgramText& program() const { return program_; }
  bool fast_math() const { return fast_math_; }

  /// Decides where each of the program's arguments comes from, and refuses names that it lacks.
  void match(const ir::Graph& graph);

  /// Arguments of the right types to compile for. Those that came with the request have no memory.
  std::vector<Argument> outline(const Device& device, const Residents& residents) const;
  /// The real ones. It can be called once.
  std::vector<Argument> upload(const Device& device, const Residents& residents);

  /// The name under which result `number` is to stay on the device, if it is.
  std::optional<std::string> kept_as(std::size_t number) const;

 private:
  /// A number, else an array that was sent, else a resident tensor.
  struct Source {
    std::string parameter;
    std::optional<Argument> number;
    std::optional<io::Array> array;
    std::string resident;
  };

  Source source_for(const ir::Node& parameter) const;
  static Argument number_or_resident(const Source& source, const Residents& residents);

  detail::ProgramText program_;
  bool fast_math_ = false;
  std::optional<io::SafetensorsFile> inputs_;
  std::map<std::string, std::string> numbers_;
  std::map<std::string, std::string> used_;
  std::map<std::string, std::string> kept_;
  std::vector<Source> sources_;
};

}  // namespace kiln::service
