// The settings and the statistics.
#include "jit/c_api/boundary.hpp"
#include "kiln/options.hpp"

using namespace kiln;
using namespace kiln::c_api;

kiln_status kiln_set_option(const char* name, const char* value) {
  return guarded([&] { set_option(required(name, "name"), required(value, "value")); });
}

kiln_status kiln_get_statistics(kiln_statistics* statistics, size_t size) {
  return guarded([&] {
    const Statistics now = kiln::statistics();
    fill_sized(statistics, size,
               {now.launches, now.compiled, now.cache_hits, now.variants, now.compiler_seconds},
               "statistics");
  });
}
