// The kernels behind containers' calls from the host. One serves all the calls of a kind of
// container, for all elements of one size, so that few are compiled.
#include <kiln/containers.cuh>

using namespace kiln;
using detail::Storage;

// As in jit/custom/containers.cpp.
enum Call { kClear, kPush, kPop, kCopy, kInsert, kFind, kErase, kCount };

// Held in the widest parts that its alignment allows, so that it is copied in few accesses.
template <class Part, int kBytes, int kAlignment>
struct alignas(kAlignment) Item {
  Part parts[kBytes / sizeof(Part)];
};

// The host's keys may be signed or not.
template <class Word>
using Keys = Item<Word, sizeof(Word), sizeof(Word)>;

template <class Slot>
__device__ void clear(Storage storage, i64 count) {
  for (const i64 place : grid_range(count)) {
    ((Slot*)storage.slots)[place] = Slot{};
  }
}

// `first` is the place of the first item, and `step` leads to the next. The host sets the counters.
template <class Element, bool kIsVector>
__global__ void sequence_call(Storage storage, int call, i64 count, i64 first, i64 step,
                              Element* items) {
  using List = Queue<Element>;
  if (call == kClear) {
    return kIsVector ? clear<Element>(storage, count) : clear<typename List::Slot>(storage, count);
  }
  for (const i64 number : grid_range(count)) {
    const i64 place = (first + number * step) % storage.slot_count;
    Element* held = (Element*)storage.slots + place;
    if constexpr (!kIsVector) {
      typename List::Slot& slot = ((typename List::Slot*)storage.slots)[place];
      slot.state = call == kPop ? List::kEmpty : List::kFull;
      held = &slot.item;
    }
    if (call == kPush) {
      *held = items[number];
    } else {
      items[number] = *held;
    }
  }
}

// Counts the keys, and copies them out if there is somewhere to put them.
template <class Word, class Mapped>
__device__ void list_keys(Storage storage, i64 count, Word* keys, Mapped* values) {
  using Table = detail::Table<Word, Mapped>;
  i64 seen = 0;
  for (const i64 place : grid_range(count)) {
    const typename Table::Slot& slot = Table(storage).slots()[place];
    if (slot.key == Table::kEmpty || slot.key == Table::kErased) {
      continue;
    }
    if (keys == nullptr) {
      ++seen;
      continue;
    }
    const i64 number = atomic_add(&storage.counters->result, 1);
    const i64 beyond = place - storage.slot_count;
    keys[number] = beyond < 0 ? slot.key : (beyond == 0 ? Table::kEmpty : Table::kErased);
    if constexpr (!detail::kSame<Mapped, void>) {
      values[number] = slot.value;
    }
  }
  if (seen > 0) {
    atomic_add(&storage.counters->result, seen);
  }
}

template <class Word, class Mapped>
__global__ void table_call(Storage storage, int call, i64 count, Keys<Word>* any_keys,
                           Mapped* values, bool* found) {
  Word* const keys = (Word*)any_keys;
  using Slot = typename detail::Table<Word, Mapped>::Slot;
  constexpr bool kHasValues = !detail::kSame<Mapped, void>;
  const detail::Table<Word, Mapped> table(storage);
  if (call == kClear) {
    return clear<Slot>(storage, count);
  }
  if (call == kCount || call == kCopy) {
    return list_keys(storage, count, keys, values);
  }
  for (const i64 number : grid_range(count)) {
    if (call == kInsert) {
      Slot* slot;
      const Insertion outcome = table.claim(keys[number], slot);
      if constexpr (kHasValues) {
        if (outcome == inserted) {
          slot->value = values[number];
        }
      }
      if (outcome == full) {
        atomic_add(&storage.counters->result, 1);
      }
    } else if (call == kFind) {
      const Slot* slot = table.search(keys[number]);
      found[number] = slot != nullptr;
      if constexpr (kHasValues) {
        if (values != nullptr) {
          values[number] = slot != nullptr ? slot->value : Mapped{};
        }
      }
    } else {
      table.erase(keys[number]);
    }
  }
}
