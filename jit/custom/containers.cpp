#include "kiln/containers.hpp"
#include "embedded/custom.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/argument_block.hpp"
#include "runtime/access.hpp"

namespace kiln {
namespace {

// These three are as in prelude/containers.cuh and prelude/container_calls.cuh.
struct ContainerCounters {
  std::int64_t size = 0;
  std::int64_t claimed = 0;
  std::int64_t head = 0;
  std::int64_t tail = 0;
  std::int64_t refused = 0;
  std::int64_t result = 0;
};

struct ContainerStorage {
  void* counters;
  void* slots;
  std::int64_t slot_count;
};

enum class ContainerCall : std::uint8_t { clear, push, pop, copy, insert, find, erase, count };

bool is_table(const KernelParameter& type) {
  return type.kind == KernelParameter::Kind::hash_set ||
         type.kind == KernelParameter::Kind::hash_map;
}

std::int64_t slot_bytes(const KernelParameter& type) {
  if (type.kind == KernelParameter::Kind::vector || type.kind == KernelParameter::Kind::hash_set) {
    return type.element_bytes;
  }
  // A key, or a list's state, comes before the item.
  const int first = type.key_dtype ? dtype_bytes(*type.key_dtype) : 4;
  return round_up(round_up(first, type.element_alignment) + type.element_bytes,
                  std::max(first, type.element_alignment));
}

Kernel kernel_of_calls(const KernelParameter& type) {
  const std::string item = fmt::format("Item<u{}, {}, {}>", 8 * std::min(type.element_alignment, 8),
                                       type.element_bytes, type.element_alignment);
  std::string name =
      fmt::format("sequence_call<{}, {}>", item, type.kind == KernelParameter::Kind::vector);
  if (is_table(type)) {
    name = fmt::format("table_call<u{}, {}>",
                       dtype_bits(type.key_dtype ? *type.key_dtype : *type.dtype),
                       type.key_dtype ? item : "void");
  }
  static std::mutex mutex;
  static const Immortal<std::map<std::string, Kernel>> kernels;
  const std::scoped_lock lock(mutex);
  if (!kernels->contains(name)) {
    kernels->emplace(name, Kernel::parse(embedded::custom_container_calls, name,
                                         {.file_name = "kiln/container_calls.cuh"}));
  }
  return kernels->at(name);
}

/// One kernel reads or writes through the same pointer, and so would refuse a read-only tensor.
KernelArgument to_be_read(const Tensor& tensor) {
  return tensor.is_read_only() ? KernelArgument::address(tensor.data()) : KernelArgument(tensor);
}

}  // namespace

class Container::State {
  using Call = ContainerCall;
  using Kind = KernelParameter::Kind;

 public:
  State(const KernelParameter& type, std::int64_t capacity, Stream stream)
      : stream_(std::move(stream)),
        calls_(kernel_of_calls(type)),
        slot_count_(checked_multiply(capacity, is_table(type) ? 2 : 1)),
        memory_(allocate(type, slot_count_)),
        handle_{type, {}} {
    const ContainerStorage described = storage();
    const auto bytes = std::as_bytes(std::span(&described, 1));
    handle_.bytes.assign(bytes.begin(), bytes.end());
    clear();
  }

  const KernelParameter& type() const { return handle_.type; }
  const Stream& stream() const { return stream_; }
  KernelArgument argument() const { return detail::KernelAccess::container(&handle_, memory_); }
  std::int64_t capacity() const { return is_table(type()) ? slot_count_ / 2 : slot_count_; }

  ContainerCounters counters() const {
    ContainerCounters counters;
    runtime::Access::of(stream_)->copy_to_host(&counters, memory_.data(), sizeof counters);
    return counters;
  }

  std::int64_t size() const {
    if (!is_table(type())) {
      return counters().size;
    }
    on_table(Call::count, Grid::looping(all_slots()), all_slots(), nullptr, nullptr, nullptr);
    return take_result();
  }

  void clear() const {
    if (is_table(type())) {
      on_table(Call::clear, Grid::looping(all_slots()), all_slots(), nullptr, nullptr, nullptr);
    } else {
      on_sequence(Call::clear, slot_count_, 0, 1, nullptr);
    }
    set_counters({});
  }

  void push(const Tensor& items) const {
    const std::int64_t count = count_items(items, "items");
    const ContainerCounters before = counters_before_change();
    if (count > capacity() - before.size) {
      fail(ErrorKind::out_of_memory,
           "the {} is full: it holds {} of {} items and was given {}, so none was added",
           type().type_name(), before.size, capacity(), count);
    }
    on_sequence(Call::push, count, before.head + before.size, 1, to_be_read(items));
    set_range(before, before.head, before.size + count);
  }

  Tensor pop(std::int64_t wanted) const {
    if (wanted < 0) {
      fail(ErrorKind::argument, "can't pop {} items from a {}", wanted, type().type_name());
    }
    const ContainerCounters before = counters_before_change();
    const std::int64_t count = std::min(wanted, before.size);
    const bool stack = type().kind == Kind::stack;
    Tensor items = new_items({count});
    on_sequence(Call::pop, count, stack ? before.size - 1 : before.head, stack ? -1 : 1, items);
    set_range(before, stack ? 0 : before.head + count, before.size - count);
    return items;
  }

  Tensor items() const {
    if (is_table(type())) {
      return entries().keys;
    }
    const ContainerCounters now = counters();
    Tensor copy = new_items({now.size});
    on_sequence(Call::copy, now.size, now.head, 1, copy);
    stream_.synchronize();
    return copy;
  }

  void insert(const Tensor& keys, const Tensor* values) const {
    const std::int64_t count = count_keys(keys);
    if (values != nullptr && count_items(*values, "values") != count) {
      fail(ErrorKind::shape, "a {} was given {} keys and {} values", type().type_name(), count,
           count_items(*values, "values"));
    }
    on_table(Call::insert, count, count, to_be_read(keys),
             values != nullptr ? to_be_read(*values) : nullptr, nullptr);
    if (const std::int64_t left_out = take_result(); left_out > 0) {
      fail(ErrorKind::out_of_memory,
           "the {} of capacity {} is full: {} of {} keys were not inserted; reserve more and "
           "insert them again",
           type().type_name(), capacity(), left_out, count);
    }
  }

  /// `values` may be null.
  Tensor find(const Tensor& keys, const KernelArgument& values) const {
    const std::int64_t count = count_keys(keys);
    Tensor found = new_tensor(keys.shape(), boolean);
    on_table(Call::find, count, count, to_be_read(keys), values, found);
    return found;
  }

  void erase(const Tensor& keys) const {
    const std::int64_t count = count_keys(keys);
    on_table(Call::erase, count, count, to_be_read(keys), nullptr, nullptr);
  }

  /// A set's `values` are empty.
  Entries entries() const {
    const std::int64_t count = size();
    const bool map = type().kind == Kind::hash_map;
    Entries all = {new_tensor({count}, key_dtype()), new_items({map ? count : 0})};
    if (count > 0) {
      on_table(Call::copy, Grid::looping(all_slots()), all_slots(), all.keys,
               map ? KernelArgument(all.values) : nullptr, nullptr);
      take_result();
    }
    return all;
  }

  Tensor new_items(Shape shape) const {
    if (!type().dtype) {
      shape.push_back(type().element_bytes);
    }
    return new_tensor(std::move(shape), type().dtype.value_or(u8));
  }

 private:
  static constexpr std::int64_t kCountersBytes = 256;
  /// A table has these more than `slot_count_`, for the two keys that mark slots.
  static constexpr std::int64_t kSpareSlots = 2;

  Tensor allocate(const KernelParameter& type, std::int64_t slots) const {
    if (slots < 1) {
      fail(ErrorKind::argument, "a {} needs a capacity of at least 1", type.type_name());
    }
    const std::int64_t bytes = checked_multiply(checked_add(slots, kSpareSlots), slot_bytes(type));
    return Tensor::empty({checked_add(bytes, kCountersBytes)}, u8, stream_.device());
  }

  Tensor new_tensor(Shape shape, DType dtype) const {
    return runtime::allocate_tensor(std::move(shape), dtype, runtime::Access::of(stream_));
  }

  std::int64_t all_slots() const { return slot_count_ + kSpareSlots; }
  DType key_dtype() const { return type().key_dtype ? *type().key_dtype : *type().dtype; }

  ContainerStorage storage() const {
    return {memory_.data(), static_cast<std::byte*>(memory_.data()) + kCountersBytes, slot_count_};
  }

  void check_tensor(const Tensor& tensor, DType dtype, std::string_view what) const {
    if (tensor.dtype() != dtype) {
      fail(ErrorKind::dtype, "a {} takes {} of {}, not of {}", type().type_name(), what,
           dtype_name(dtype), dtype_name(tensor.dtype()));
    }
    if (!tensor.is_dense() || tensor.device() != stream_.device()) {
      fail(ErrorKind::argument, "a {} takes {} that are dense and on {}", type().type_name(), what,
           stream_.device().name());
    }
  }

  std::int64_t count_keys(const Tensor& keys) const {
    check_tensor(keys, key_dtype(), "keys");
    return keys.size();
  }

  std::int64_t count_items(const Tensor& items, std::string_view what) const {
    check_tensor(items, type().dtype.value_or(u8), what);
    if (type().dtype) {
      return items.size();
    }
    if (items.rank() == 0 || items.shape().back() != type().element_bytes) {
      fail(ErrorKind::shape, "a {} takes {} in rows of {} bytes, not of shape [{}]",
           type().type_name(), what, type().element_bytes, fmt::join(items.shape(), ", "));
    }
    return items.size() / type().element_bytes;
  }

  /// An earlier kernel's fault is thrown now, and not once items have been taken or added.
  ContainerCounters counters_before_change() const {
    stream_.synchronize();
    return counters();
  }

  /// It waits for the stream, after which any other may use the container.
  void set_counters(const ContainerCounters& counters) const {
    runtime::Access::of(stream_)->copy_to_device(memory_.data(), &counters, sizeof counters);
    stream_.synchronize();
  }

  void set_range(const ContainerCounters& before, std::int64_t head, std::int64_t size) const {
    set_counters({.size = size,
                  .claimed = size,
                  .head = head,
                  .tail = head + size,
                  .refused = before.refused});
  }

  std::int64_t take_result() const {
    ContainerCounters now = counters();
    const std::int64_t result = std::exchange(now.result, 0);
    if (result != 0) {
      set_counters(now);
    }
    return result;
  }

  void on_sequence(Call call, std::int64_t count, std::int64_t first, std::int64_t step,
                   const KernelArgument& items) const {
    calls_.launch(
        stream_, Grid::looping(count),
        {KernelArgument::bytes(handle_.bytes), static_cast<int>(call), count, first, step, items});
  }

  void on_table(Call call, const Grid& grid, std::int64_t count, const KernelArgument& keys,
                const KernelArgument& values, const KernelArgument& found) const {
    calls_.launch(
        stream_, grid,
        {KernelArgument::bytes(handle_.bytes), static_cast<int>(call), count, keys, values, found});
  }

  Stream stream_;
  Kernel calls_;
  std::int64_t slot_count_;
  Tensor memory_;
  custom::ContainerHandle handle_;
};

Container::Container(const KernelParameter& type, std::int64_t capacity, const Stream& stream)
    : state_(std::make_shared<State>(type, capacity, stream)) {}

std::int64_t Container::size() const {
  return state_->size();
}

std::int64_t Container::capacity() const {
  return state_->capacity();
}

std::int64_t Container::refused() const {
  return state_->counters().refused;
}

void Container::clear() const {
  state_->clear();
}

void Container::reserve(std::int64_t capacity) const {
  const KernelParameter& type = state_->type();
  // If any of this fails, the container is as it was.
  State larger(type, std::max({capacity, state_->capacity(), size()}), state_->stream());
  if (is_table(type)) {
    const Entries all = entries();
    larger.insert(all.keys, type.key_dtype ? &all.values : nullptr);
  } else {
    larger.push(items());
  }
  *state_ = std::move(larger);
}

Container::operator KernelArgument() const {
  return state_->argument();
}

void Container::push(const Tensor& items) const {
  state_->push(items);
}

Tensor Container::pop(std::int64_t count) const {
  return state_->pop(count);
}

Tensor Container::items() const {
  return state_->items();
}

void Container::insert_entries(const Tensor& keys, const Tensor* values) const {
  state_->insert(keys, values);
}

Container::Found Container::find(const Tensor& keys) const {
  const Tensor values = state_->new_items(keys.shape());
  return {values, state_->find(keys, values)};
}

Tensor Container::contains(const Tensor& keys) const {
  return state_->find(keys, nullptr);
}

void Container::erase(const Tensor& keys) const {
  state_->erase(keys);
}

Container::Entries Container::entries() const {
  return state_->entries();
}

}  // namespace kiln
