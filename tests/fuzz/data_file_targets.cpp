// `.npy` and `.safetensors` files, from their bytes to tensors.
#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"
#include "runtime/io/npy.hpp"
#include "runtime/io/safetensors.hpp"
#include "tests/fuzz/helpers.hpp"
#include "tests/fuzz/targets.hpp"

namespace kiln::fuzz {
namespace {

Tensor tensor_of(io::Array array) {
  ensure(std::ssize(array.bytes) == storage_bytes(array.dtype, element_count(array.shape)),
         "an array's bytes do not fit its shape");
  return std::move(array).to_tensor(Device("emu:sm_80"));
}

/// The first byte gives the dtype that is declared, if any. The rest is the file.
void parse_npy(std::string_view input) {
  const int number = input.empty() ? kDTypeCount : static_cast<unsigned char>(input.front());
  const auto declared = number < kDTypeCount ? std::optional(DType(number)) : std::nullopt;
  tensor_of(io::read_npy(file_holding(input.substr(input.empty() ? 0 : 1)), declared));
}

std::string npy_input(std::optional<DType> declared, std::string_view descriptor,
                      std::string_view order, std::string_view shape, std::size_t bytes) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n",
                                         descriptor, order, shape);
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()), 0};
  return fmt::format("{}\x93NUMPY{}{}{}", declared ? static_cast<char>(*declared) : '?',
                     version_and_length, header, std::string(bytes, '\0'));
}

Inputs npy_seeds() {
  return {
      npy_input({}, "<f4", "False", "(2, 3)", 24), npy_input({}, ">i2", "True", "(2, 3L, 2)", 24),
      npy_input({}, "|b1", "False", "()", 1),      npy_input(f64, "=f8", "True", "(0, 7)", 0),
      npy_input(bf16, "<V2", "False", "(4,)", 8),  npy_input(f8e4m3, "<f4", "False", "(2,)", 8),
      npy_input(i4, "|V1", "False", "(3,)", 3),    npy_input(i4, "|u1", "False", "(1, 2)", 2)};
}

/// An input that starts with a brace has its header's length put in front: that of its first line.
void parse_safetensors(std::string_view input) {
  std::string bytes(input);
  if (input.starts_with('{')) {
    const std::string_view header = take_until(input, "\n");
    const std::uint64_t length = header.size();
    bytes.assign(reinterpret_cast<const char*>(&length), sizeof length)
        .append(header)
        .append(input);
  }
  const io::SafetensorsFile file("input", std::move(bytes));
  NamedTensors tensors;
  tensors.metadata() = file.metadata();
  for (const auto& [name, entry] : file.entries()) {
    tensors.set(name, tensor_of(file.read(name)));
  }
  const io::SafetensorsFile again("output", io::encode_safetensors(tensors));
  ensure(again.entries().size() == file.entries().size(), "saving has lost a tensor");
}

Inputs safetensors_seeds() {
  const Tensor odd = tensor_of({.dtype = i4, .shape = {3, 1}, .bytes = "ab"});
  return {io::encode_safetensors({{"odd", odd}}),
          R"({"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
          R"("b":{"dtype":"BOOL","shape":[],"data_offsets":[8,9]}})"
          "\n123456789",
          R"({"__metadata__":{"note":"\u00e9","kiln.i4.v1:q":"[2,2]"},)"
          R"("q":{"dtype":"U8","shape":[2,1],"data_offsets":[0,2]},)"
          R"("none":{"dtype":"BF16","shape":[0,5],"data_offsets":[2,2]}})"
          "\n12"};
}

}  // namespace

const FuzzTarget kNpy = {"npy", parse_npy, npy_seeds};
const FuzzTarget kSafetensors = {"safetensors", parse_safetensors, safetensors_seeds};

}  // namespace kiln::fuzz
