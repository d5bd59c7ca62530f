#include <array>
#include <memory_resource>

#include "jit/c_api/boundary.hpp"
#include "kiln/kernel.hpp"

namespace kiln::c_api {
namespace {

std::vector<std::string> texts_in(const char* const* list) {
  std::vector<std::string> texts;
  for (; list != nullptr && *list != nullptr; ++list) {
    texts.emplace_back(*list);
  }
  return texts;
}

std::map<std::string, std::string> pairs_in(const char* const* list, const char* what) {
  const std::vector<std::string> texts = texts_in(list);
  if (texts.size() % 2 != 0) {
    fail(ErrorKind::argument, "{} is a list of pairs, but nothing follows '{}'", what,
         texts.back());
  }
  std::map<std::string, std::string> pairs;
  for (std::size_t i = 0; i < texts.size(); i += 2) {
    pairs[texts[i]] = texts[i + 1];
  }
  return pairs;
}

KernelOptions kernel_options_from(const kiln_kernel_options* sized) {
  const kiln_kernel_options given = read_sized(sized);
  check_flags(given.flags, KILN_FAST_MATH | KILN_CHECKED | KILN_CHECKED_BOUNDS);
  const std::vector<std::string> folders = texts_in(given.include_folders);
  KernelOptions options;
  options.template_arguments = texts_in(given.template_arguments);
  options.defines = pairs_in(given.defines, "defines");
  options.headers = pairs_in(given.headers, "headers");
  options.include_folders.assign(folders.begin(), folders.end());
  options.variables = texts_in(given.variables);
  options.fast_math = (given.flags & KILN_FAST_MATH) != 0;
  options.checks = checks_from(given.flags);
  return options;
}

Grid grid_from(const kiln_grid& grid) {
  switch (grid.kind) {
    case KILN_GRID_COVERING:
      return Grid::covering(grid.size, grid.shared_bytes);
    case KILN_GRID_LOOPING:
      return Grid::looping(grid.size, grid.shared_bytes);
    case KILN_GRID_EXACT:
      return Grid::dynamic({grid.blocks[0], grid.blocks[1], grid.blocks[2]},
                           {grid.threads[0], grid.threads[1], grid.threads[2]}, grid.shared_bytes);
    default:
      fail(ErrorKind::argument, "{} is not a kind of grid", grid.kind);
  }
}

KernelArgument kernel_argument_from(const kiln_argument& argument) {
  switch (argument.kind) {
    case KILN_ARGUMENT_ADDRESS:
      return KernelArgument::address(argument.data);
    case KILN_ARGUMENT_BYTES:
      return KernelArgument::bytes(bytes_at(argument.data, argument.size));
    default:
      return common_argument<KernelArgument>(argument);
  }
}

}  // namespace
}  // namespace kiln::c_api

using namespace kiln;
using namespace kiln::c_api;

kiln_status kiln_kernel_parse(const char* source, const char* name,
                              const kiln_kernel_options* options, kiln_kernel** kernel) {
  return create(kernel, [&] {
    return Kernel::parse(required(source, "source"), or_empty(name), kernel_options_from(options));
  });
}

kiln_status kiln_kernel_load(const char* path, const char* name, const kiln_kernel_options* options,
                             kiln_kernel** kernel) {
  return create(kernel, [&] {
    return Kernel::load(required(path, "path"), or_empty(name), kernel_options_from(options));
  });
}

kiln_status kiln_kernel_prepare(const kiln_kernel* kernel, const char* device) {
  return guarded([&] { required(kernel, "kernel")->value.prepare(device_called(device)); });
}

kiln_status kiln_kernel_launch(const kiln_kernel* kernel, kiln_stream* stream,
                               const kiln_grid* grid, const kiln_argument* arguments,
                               size_t argument_count) {
  return guarded([&] {
    std::array<std::byte, 4096> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    std::pmr::vector<KernelArgument> converted(&memory);
    const std::span<const kiln_argument> given = array_of(arguments, argument_count, "arguments");
    converted.reserve(given.size());
    std::ranges::transform(given, std::back_inserter(converted), kernel_argument_from);
    required(kernel, "kernel")
        ->value.launch(required(stream, "stream")->value, grid_from(*required(grid, "grid")),
                       converted);
  });
}

kiln_status kiln_kernel_write(const kiln_kernel* kernel, kiln_stream* stream, const char* variable,
                              const void* bytes, size_t size) {
  return guarded([&] {
    required(kernel, "kernel")
        ->value.write(required(stream, "stream")->value, required(variable, "variable"),
                      bytes_at(bytes, size));
  });
}

kiln_status kiln_kernel_read(const kiln_kernel* kernel, kiln_stream* stream, const char* variable,
                             void* bytes, size_t size) {
  return guarded([&] {
    required(kernel, "kernel")
        ->value.read(required(stream, "stream")->value, required(variable, "variable"),
                     bytes_at(bytes, size));
  });
}

void kiln_kernel_destroy(kiln_kernel* kernel) {
  delete kernel;
}
