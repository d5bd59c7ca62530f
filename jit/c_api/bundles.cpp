#include "jit/c_api/boundary.hpp"
#include "kiln/bundle.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the C API's name.
struct kiln_bundle {
  kiln::Bundle value;
  std::vector<std::string> functions = value.functions();
  std::vector<std::string> kernels = value.kernels();
  std::vector<std::string> targets = value.targets();
};

using namespace kiln;
using namespace kiln::c_api;

kiln_status kiln_bundle_load(const char* path, kiln_bundle** bundle) {
  return create(bundle, [&] { return Bundle::load(required(path, "path")); });
}

kiln_status kiln_bundle_from_bytes(const void* bytes, size_t size, kiln_bundle** bundle) {
  return create(bundle, [&] {
    const std::span<const char> given = array_of(static_cast<const char*>(bytes), size, "bytes");
    return Bundle::from_bytes({given.begin(), given.end()});
  });
}

kiln_status kiln_bundle_list_functions(const kiln_bundle* bundle, const char** names,
                                       size_t capacity, size_t* count) {
  return guarded([&] {
    list_names(required(bundle, "bundle")->functions, std::identity(), names, capacity, count);
  });
}

kiln_status kiln_bundle_list_kernels(const kiln_bundle* bundle, const char** names, size_t capacity,
                                     size_t* count) {
  return guarded([&] {
    list_names(required(bundle, "bundle")->kernels, std::identity(), names, capacity, count);
  });
}

kiln_status kiln_bundle_list_targets(const kiln_bundle* bundle, const char** names, size_t capacity,
                                     size_t* count) {
  return guarded([&] {
    list_names(required(bundle, "bundle")->targets, std::identity(), names, capacity, count);
  });
}

kiln_status kiln_bundle_function(const kiln_bundle* bundle, const char* name,
                                 kiln_function** function) {
  return create(function,
                [&] { return required(bundle, "bundle")->value.function(or_empty(name)); });
}

kiln_status kiln_bundle_kernel(const kiln_bundle* bundle, const char* name, kiln_kernel** kernel) {
  return create(kernel, [&] { return required(bundle, "bundle")->value.kernel(or_empty(name)); });
}

kiln_status kiln_bundle_install(const kiln_bundle* bundle) {
  return guarded([&] { required(bundle, "bundle")->value.install(); });
}

void kiln_bundle_destroy(kiln_bundle* bundle) {
  delete bundle;
}
