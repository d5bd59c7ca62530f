// The names that custom kernels were promised. Add to this file at a release, and change nothing.
#include <kiln/containers.cuh>

using kiln::atomic_add, kiln::atomic_min, kiln::atomic_max, kiln::atomic_exchange, kiln::atomic_cas,
    kiln::atomic_load, kiln::atomic_update, kiln::atomic_and, kiln::atomic_or, kiln::atomic_xor;
using kiln::block_sum, kiln::block_min, kiln::block_max, kiln::block_reduce;
using kiln::Checked, kiln::full, kiln::inserted, kiln::present;
using kiln::f16, kiln::bf16, kiln::f32, kiln::f64;
using kiln::i8, kiln::i16, kiln::i32, kiln::i64, kiln::u8, kiln::u16, kiln::u32, kiln::u64;
using kiln::thread_index, kiln::thread_count, kiln::grid_range, kiln::kWave, kiln::lane;
using kiln::wave_sum, kiln::wave_min, kiln::wave_max, kiln::wave_reduce, kiln::wave_scan,
    kiln::wave_shuffle, kiln::wave_ballot;

__global__ void members(kiln::Span<int> span, kiln::View<int, 2> view, kiln::Vector<int> vector,
                        kiln::Stack<int> stack, kiln::Queue<int> queue, kiln::HashSet<int> set,
                        kiln::HashMap<int, int> map) {
  int x = span[0] + span.size() + *span.data() + span.subspan(0, 1)[0];
  x += view(0, 0) + view.size(0) + view.stride(0) + view.size() + *view.data();
  x += vector.push(x) + vector[0] + vector.size() + vector.items()[0] + vector.capacity();
  x += stack.push(x) && stack.pop(x) && stack.size() && stack.capacity();
  x += queue.push(x) && queue.pop(x) && queue.size() && queue.capacity();
  x += set.insert(x) == inserted && set.contains(x) && set.erase(x) && set.capacity();
  x += map.insert(x, x) == inserted && map.find(x) && map.find_or_insert(x) && map.contains(x);
  x += map.erase(x) + map.capacity();
  KILN_ASSERT(x != 0);
  KILN_PRINTF("%d", x);
}
