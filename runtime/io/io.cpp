#include "kiln/io.hpp"

#include "base/files.hpp"
#include "runtime/io/npy.hpp"
#include "runtime/io/safetensors.hpp"

namespace kiln {

const Tensor& NamedTensors::operator[](std::string_view name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    fail(ErrorKind::argument, "there is no tensor named '{}'; there are {}", name,
         io::list_names(tensors_));
  }
  return found->second;
}

void NamedTensors::set(const std::string& name, const Tensor& tensor) {
  tensors_.insert_or_assign(name, tensor);
}

NamedTensors load(const std::filesystem::path& file, const Device& device) {
  const io::SafetensorsFile contents(file);
  NamedTensors tensors;
  for (const auto& [name, entry] : contents.entries()) {
    tensors.set(name, contents.read(name).to_tensor(device));
  }
  tensors.metadata() = contents.metadata();
  return tensors;
}

void save(const std::filesystem::path& file, const NamedTensors& tensors) {
  write_file(file, io::encode_safetensors(tensors));
}

Tensor load_npy(const std::filesystem::path& file, const Device& device,
                std::optional<DType> dtype) {
  return io::read_npy(file, dtype).to_tensor(device);
}

void save_npy(const std::filesystem::path& file, const Tensor& tensor) {
  write_file(file, io::encode_npy(io::Array::of(tensor)));
}

}  // namespace kiln
