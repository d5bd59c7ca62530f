// <kiln/containers.cuh>: containers as kernels see them. jit/custom/containers.cpp is the host's
// side. Memory that is all zeros is an empty container of any kind.
#ifndef KILN_CONTAINERS
#define KILN_CONTAINERS

namespace kiln {
namespace detail {

struct Counters {
  i64 size;     // Items that can be taken.
  i64 claimed;  // Places that are filled, or being filled or emptied.
  i64 head;
  i64 tail;
  i64 refused;
  i64 result;  // Of a call from the host.
};

struct Storage {
  Counters* counters;
  void* slots;
  i64 slot_count;
};

// Moves `counter` by `step` towards `limit`, unless it is there. Adding and taking back stays fast
// when a whole grid does it at once, which a compare-and-swap does not.
KILN_DEVICE_INLINE bool step_towards(i64* counter, i64 step, i64 limit) {
  while ((limit - atomic_load(counter)) * step > 0) {
    if ((limit - atomic_add(counter, step)) * step > 0) {
      return true;
    }
    atomic_add(counter, -step);
  }
  return false;
}

// A stack or a queue. Threads may push and pop at the same time: the counters admit a thread and
// give it a slot, and the slot's state makes it wait for any thread that is still busy there.
template <class Element, bool kLastOutFirst>
class WorkList {
 public:
  enum State : u32 { kEmpty, kBusy, kFull };

  struct Slot {
    u32 state;
    Element item;
  };

  __device__ explicit WorkList(Storage storage) : storage_(storage) {}

  // False, with nothing changed, if it is full.
  __device__ bool push(const Element& item) const {
    Counters& counters = *storage_.counters;
    if (!step_towards(&counters.claimed, 1, capacity())) {
      atomic_add(&counters.refused, 1);
      return false;
    }
    use(atomic_add(&counters.tail, 1), kEmpty, kFull, [&](Element& held) { held = item; });
    atomic_add(&counters.size, 1);
    return true;
  }

  // False if it is empty.
  __device__ bool pop(Element& item) const {
    Counters& counters = *storage_.counters;
    if (!step_towards(&counters.size, -1, 0)) {
      return false;
    }
    const i64 place =
        kLastOutFirst ? atomic_add(&counters.tail, -1) - 1 : atomic_add(&counters.head, 1);
    use(place, kFull, kEmpty, [&](Element& held) { item = held; });
    atomic_add(&counters.claimed, -1);
    return true;
  }

  __device__ i64 size() const { return Greatest()(atomic_load(&storage_.counters->size), 0ll); }
  __device__ i64 capacity() const { return storage_.slot_count; }

 private:
  template <class Action>
  __device__ void use(i64 place, State before, State after, Action action) const {
    Slot& slot = ((Slot*)storage_.slots)[place % capacity()];
    for (bool waiting = true; any_lane(waiting);) {
      if (waiting && atomic_cas(&slot.state, before, kBusy) == before) {
        __threadfence();
        action(slot.item);
        __threadfence();
        atomic_exchange(&slot.state, after);
        waiting = false;
      }
    }
    __threadfence();
  }

  // AMD's lanes run in step. If one left the loop to do its work, it would be held until those that
  // wait for it had left too.
  static __device__ bool any_lane(bool holds) {
#ifdef __HIP_DEVICE_COMPILE__
    return __ballot(holds) != 0;
#else
    return holds;
#endif
  }

  Storage storage_;
};

template <class Word, class Mapped>
struct TableSlot {
  Word key;
  Mapped value;
};
template <class Word>
struct TableSlot<Word, void> {
  Word key;
};

}  // namespace detail

// What an insert did. Only `full` is false.
enum Insertion { full, inserted, present };

namespace detail {

// Open addressing with linear probing, so that a search mostly stays in one sector of memory. There
// is no count of the keys, which every insert would have to wait for.
template <class Key, class Mapped>
class Table {
  static_assert(kIsWideInteger<Key>, "a key is an integer of 32 or 64 bits");

 public:
  using Word = Bits<Key>;
  using Slot = TableSlot<Word, Mapped>;

  static constexpr Word kEmpty = 0;
  static constexpr Word kErased = ~Word(0);
  // Beyond this a table counts as full. At half load, no run of slots comes near it.
  static constexpr int kLongestSearch = 1024;

  __device__ explicit Table(Storage storage) : storage_(storage) {}

  __device__ bool contains(Key key) const { return search(key) != nullptr; }

  // Whether the key was there. A launch that erases must not also insert.
  __device__ bool erase(Key key) const {
    Slot* slot = search(key);
    const Word word = start(key).word;
    if (slot == nullptr || atomic_cas(&slot->key, word, kErased) != word) {
      return false;
    }
    if constexpr (!kSame<Mapped, void>) {
      memset(&slot->value, 0, sizeof(Mapped));
    }
    return true;
  }

  __device__ i64 capacity() const { return storage_.slot_count / 2; }

  // The rest is for the classes below, and for calls from the host.
  __device__ Slot* search(Key key) const {
    for (Search at = start(key); at.left > 0; advance(at)) {
      Slot* slot = slots() + at.place;
      const Word found = slot->key;
      if (found == at.word || found == kEmpty) {
        return found == kEmpty ? nullptr : slot;
      }
    }
    return nullptr;
  }

  __device__ Insertion claim(Key key, Slot*& slot) const {
    while (true) {
      Search at = start(key);
      Slot* erased = nullptr;
      for (; at.left > 0; advance(at)) {
        slot = slots() + at.place;
        // Past an erased slot the search only looks, to make sure that the key is not further on.
        const Word found =
            erased == nullptr ? atomic_cas(&slot->key, kEmpty, at.word) : atomic_load(&slot->key);
        if (found == at.word) {
          return present;
        }
        if (found == kEmpty) {
          if (erased == nullptr) {
            return inserted;
          }
          break;
        }
        erased = erased == nullptr && found == kErased ? slot : erased;
      }
      slot = erased;
      if (erased == nullptr) {
        return full;
      }
      if (atomic_cas(&erased->key, kErased, at.word) == kErased) {
        return inserted;
      }
    }
  }

  __device__ Slot* slots() const { return (Slot*)storage_.slots; }

 protected:
  __device__ Insertion claim_or_count(Key key, Slot*& slot) const {
    const Insertion outcome = claim(key, slot);
    if (outcome == full) {
      atomic_add(&storage_.counters->refused, 1);
    }
    return outcome;
  }

 private:
  struct Search {
    i64 place;
    int left;
    Word word;
  };

  __device__ Search start(Key key) const {
    const Word word = key;
    const i64 count = storage_.slot_count;
    // The two keys that mark slots each have a slot of their own, after the rest.
    if (word == kEmpty || word == kErased) {
      return {count + (word == kErased), 1, 1};
    }
    u64 hash = (word ^ (u64)word >> 32) * 0x9e3779b97f4a7c15ull;
    hash = (hash ^ hash >> 29) * 0xd6e8feb86659fd93ull;
    return {(i64)__umul64hi(hash, (u64)count), count < kLongestSearch ? (int)count : kLongestSearch,
            word};
  }

  __device__ void advance(Search& at) const {
    at.place = at.place + 1 == storage_.slot_count ? 0 : at.place + 1;
    --at.left;
  }

  Storage storage_;
};

}  // namespace detail

template <class Element>
class Vector {
 public:
  __device__ explicit Vector(detail::Storage storage) : storage_(storage) {}

  // False, with nothing changed, if it is full. Other threads see the item in the next launch.
  __device__ bool push(const Element& item) const {
    detail::Counters& counters = *storage_.counters;
    const i64 place = atomic_add(&counters.size, 1);
    if (place >= capacity()) {
      atomic_add(&counters.size, -1);
      atomic_add(&counters.refused, 1);
      return false;
    }
    ((Element*)storage_.slots)[place] = item;
    return true;
  }

  __device__ Span<Element> items() const { return {(Element*)storage_.slots, size()}; }
  __device__ Element& operator[](detail::Position index) const { return items()[index]; }

  __device__ i64 size() const { return detail::Least()(storage_.counters->size, capacity()); }
  __device__ i64 capacity() const { return storage_.slot_count; }

 private:
  detail::Storage storage_;
};

template <class Element>
using Stack = detail::WorkList<Element, true>;

template <class Element>
using Queue = detail::WorkList<Element, false>;

template <class Key>
class HashSet : public detail::Table<Key, void> {
 public:
  using detail::Table<Key, void>::Table;

  __device__ Insertion insert(Key key) const {
    typename HashSet::Slot* slot;
    return this->claim_or_count(key, slot);
  }
};

template <class Key, class Mapped>
class HashMap : public detail::Table<Key, Mapped> {
 public:
  using detail::Table<Key, Mapped>::Table;

  // A key that is present keeps its value. Until the next launch, other threads may find the key
  // with a value of zero.
  __device__ Insertion insert(Key key, const Mapped& value) const {
    typename HashMap::Slot* slot;
    const Insertion outcome = this->claim_or_count(key, slot);
    if (outcome == inserted) {
      slot->value = value;
    }
    return outcome;
  }

  // Null if the key is absent.
  __device__ Mapped* find(Key key) const {
    typename HashMap::Slot* slot = this->search(key);
    return slot != nullptr ? &slot->value : nullptr;
  }

  // A new key's value is zero, ready for atomics. Null if the map is full.
  __device__ Mapped* find_or_insert(Key key) const {
    typename HashMap::Slot* slot;
    return this->claim_or_count(key, slot) != full ? &slot->value : nullptr;
  }
};

namespace detail {

template <class Element>
struct Passing<Vector<Element>> : Holding<Element, kVector> {};
template <class Element>
struct Passing<Stack<Element>> : Holding<Element, kStack> {};
template <class Element>
struct Passing<Queue<Element>> : Holding<Element, kQueue> {};
template <class Key>
struct Passing<HashSet<Key>> : Holding<Key, kHashSet> {};

template <class Key, class Mapped>
struct Passing<HashMap<Key, Mapped>> {
  static constexpr __device__ Parameter describe() {
    Parameter parameter = Holding<Mapped, kHashMap>::describe();
    parameter.key_dtype = DTypeOf<Key>::kValue;
    return parameter;
  }
};

}  // namespace detail
}  // namespace kiln

#endif
