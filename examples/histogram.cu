// Counts how often each value occurs, in a hash map on the device.
#include <kiln/containers.cuh>

using namespace kiln;

__global__ void histogram(Span<const i64> values, HashMap<i64, i32> counts) {
  for (const i64 i : grid_range(values.size())) {
    if (i32* count = counts.find_or_insert(values[i])) {
      atomic_add(count, 1);
    }
  }
}
