// Containers that live on a device. A kernel takes one as a parameter of the same type, from
// <kiln/containers.cuh>. Copies of a container refer to the same one.
//
// The calls here run on the stream that the container was made with, and are for one thread at a
// time. Items travel as dense tensors of their dtype; structs as u8, one a row.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "kiln/typed_kernel.hpp"

namespace kiln {

/// What every kind of container has.
class KILN_API Container {
 public:
  /// What HashMap::find gives for each key. The value of one that was not found is zero.
  struct Found {
    Tensor values;
    Tensor found;
  };

  /// What HashMap::entries gives, in no order.
  struct Entries {
    Tensor keys;
    Tensor values;
  };

  /// Waits for the stream.
  std::int64_t size() const;

  /// The items that it is sure to take. A hash table may take up to twice as many.
  std::int64_t capacity() const;

  /// How often a kernel has found it full, since it was made, cleared or reserved. Waits too.
  std::int64_t refused() const;

  void clear() const;

  /// Moves the items to memory with room for at least `capacity`.
  void reserve(std::int64_t capacity) const;

  operator KernelArgument() const;

 protected:
  Container(const detail::KernelParameter& type, std::int64_t capacity, const Stream& stream);

  /// Adds all of `items` in order, or throws ErrorKind::out_of_memory and adds none.
  void push(const Tensor& items) const;
  /// Takes up to `count` items, in the order in which single pops would.
  Tensor pop(std::int64_t count) const;
  /// A copy, from the oldest item; a set's keys are in no order.
  Tensor items() const;

  void insert_entries(const Tensor& keys, const Tensor* values) const;
  Found find(const Tensor& keys) const;
  /// A bool for each key.
  Tensor contains(const Tensor& keys) const;
  void erase(const Tensor& keys) const;
  Entries entries() const;

 private:
  class State;

  std::shared_ptr<State> state_;
};

namespace detail {

template <class Key>
concept HashKey = std::integral<Key> && (sizeof(Key) == 4 || sizeof(Key) == 8);

template <KernelParameter::Kind kKind, class T, class Key = void>
class ContainerOf : public Container {
  static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= 256,
                "a container's items are copied as bytes");

 public:
  ContainerOf(std::int64_t capacity, const Stream& stream) : Container(type(), capacity, stream) {}
  ContainerOf(std::int64_t capacity, const Device& device)
      : ContainerOf(capacity, device.default_stream()) {}

  static KernelParameter type() {
    KernelParameter parameter = holding<T>(kKind);
    parameter.key_dtype = dtype_of<Key>();
    return parameter;
  }
};

template <std::derived_from<Container> Declared>
struct Passing<Declared> {
  static KernelParameter type() { return Declared::type(); }
  static KernelArgument pass(const std::same_as<Declared> auto& container) { return container; }
};

}  // namespace detail

// Each is made from a capacity, and a Stream or a Device.

template <class T>
struct Vector : detail::ContainerOf<detail::KernelParameter::Kind::vector, T> {
  using Container::items;
  using Container::push;
  using Vector::ContainerOf::ContainerOf;
};

template <class T>
struct Stack : detail::ContainerOf<detail::KernelParameter::Kind::stack, T> {
  using Container::items;
  using Container::pop;
  using Container::push;
  using Stack::ContainerOf::ContainerOf;
};

template <class T>
struct Queue : detail::ContainerOf<detail::KernelParameter::Kind::queue, T> {
  using Container::items;
  using Container::pop;
  using Container::push;
  using Queue::ContainerOf::ContainerOf;
};

template <detail::HashKey Key>
struct HashSet : detail::ContainerOf<detail::KernelParameter::Kind::hash_set, Key> {
  using Container::contains;
  using Container::erase;
  using Container::items;
  using HashSet::ContainerOf::ContainerOf;

  /// Waits for the stream. If some keys find no room, the rest are inserted and it throws
  /// ErrorKind::out_of_memory; the same call after `reserve` completes the work.
  void insert(const Tensor& keys) const { this->insert_entries(keys, nullptr); }
};

template <detail::HashKey Key, class T>
struct HashMap : detail::ContainerOf<detail::KernelParameter::Kind::hash_map, T, Key> {
  using Container::contains;
  using Container::entries;
  using Container::erase;
  using Container::find;
  using HashMap::ContainerOf::ContainerOf;

  /// As HashSet::insert. A key that is present keeps its value.
  void insert(const Tensor& keys, const Tensor& values) const {
    this->insert_entries(keys, &values);
  }
};

}  // namespace kiln
