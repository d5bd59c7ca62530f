// Bundles: the file, its tables, and its plans and images as far as their launches.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "cache/bundle_file.hpp"
#include "jit/bundle/bundle_state.hpp"
#include "jit/bundle/encoding.hpp"
#include "tests/fuzz/helpers.hpp"
#include "tests/fuzz/inert_device.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/kernel_parameters.hpp"

namespace kiln::fuzz {
namespace {

constexpr std::string_view kSeedTarget = "sm_90a";
constexpr std::int64_t kSizeOfDimensions = 200;

/// An input is a whole file, whose checksum is put right, or else a line for each part.
std::string sealed_bundle(std::string_view input) {
  constexpr std::size_t kChecksumAt = 16;
  constexpr std::size_t kTableAt = kChecksumAt + sizeof(cache::Key::digest);
  if (input.starts_with("KILNPACK")) {
    // A longer one could rightly unpack to more than the fuzzer may allocate.
    constexpr std::size_t kLongest = 2048;
    input = input.substr(0, kLongest);
    std::string file(input);
    if (file.size() >= kTableAt) {
      const auto sum =
          cache::Key::of(std::array{input.substr(0, kChecksumAt), input.substr(kTableAt)});
      file.replace(kChecksumAt, sum.bytes().size(), sum.bytes());
    }
    return file;
  }
  cache::BundleWriter writer;
  while (input.find('\n') != std::string_view::npos) {
    writer.add(take_until(input, "\n"));
  }
  return std::move(writer).finish(input);
}

void call_function(const Bundle& bundle, const std::string& name) {
  std::vector<Argument> arguments;
  const detail::Program program = detail::BundleState::of(bundle).program(name);
  for (const ir::NodePtr& input : program.graph.inputs) {
    Shape shape;
    for (const ir::Index& size : input->shape) {
      shape.push_back(size.constant().value_or(kSizeOfDimensions));
    }
    arguments.push_back(shape.empty() ? Argument(1)
                                      : Tensor::empty(shape, input->dtype, inert_device()));
  }
  const Function function = bundle.function(name, {.device = inert_device()});
  function.call(arguments);
  function.explain(arguments);
}

void launch_kernel(const Kernel& kernel) {
  static const std::array<std::byte, 1 << 15> zeros = {};
  std::vector<KernelArgument> arguments;
  for (const KernelParameter& parameter : test::parameters_of(kernel, kSeedTarget)) {
    parameter.type_name();
    if (parameter.kind == KernelParameter::Kind::number) {
      arguments.emplace_back(1);
    } else if (parameter.kind == KernelParameter::Kind::record) {
      arguments.push_back(KernelArgument::bytes(std::span(zeros).first(parameter.bytes)));
    } else {
      const Shape shape(parameter.kind == KernelParameter::Kind::view ? parameter.rank : 1, 2);
      arguments.emplace_back(Tensor::empty(shape, parameter.dtype.value_or(u8), inert_device()));
    }
  }
  kernel.launch(inert_device().default_stream(), 64, arguments);
}

void parse_bundle(std::string_view input) {
  const Bundle bundle = Bundle::from_bytes(sealed_bundle(input), "input.kpack");
  for (const std::string& name : bundle.functions()) {
    call_function(bundle, name);
  }
  for (const std::string& name : bundle.kernels()) {
    launch_kernel(bundle.kernel(name));
  }
}

const bundle::TargetPart& part_for_seed(const std::vector<bundle::TargetPart>& parts) {
  const auto found = std::ranges::find(parts, kSeedTarget, &bundle::TargetPart::target);
  ensure(found != parts.end(), "the fixture lacks a target");
  return *found;
}

/// A function of the fixture with only the variant that `call_function` meets, and no code.
std::string function_seed(const bundle::ContentsReader& reader,
                          const bundle::StoredFunction& function) {
  bundle::Family family = reader.families(function, part_for_seed(function.targets)).front();
  const std::vector<std::int64_t> sizes(family.symbols.size(), kSizeOfDimensions);
  std::erase_if(family.variants, [&](const auto& each) { return !family.serves(each, sizes); });
  const bundle::Variant variant = family.variants.at(0);
  bundle::StoredPlan plan = reader.plan(function, family, variant);
  for (bundle::StoredBinary& binary : plan.kernels) {
    binary = {.entry = "k"};
  }
  family.guards = plan.plan.guards;
  family.variants = {{.plan_part = 1}};
  for (int guard = 0; guard < std::ssize(family.guards); ++guard) {
    family.variants.front().guards.push_back(guard);
  }
  bundle::Index index = {.targets = {std::string(kSeedTarget)}, .functions = {function}};
  index.functions.front().targets = {{std::string(kSeedTarget), 2}};
  return "code\n" + bundle::encode(plan) + '\n' + bundle::encode(std::vector{family}) + '\n' +
         bundle::encode(index);
}

std::string kernel_seed() {
  using Kind = KernelParameter::Kind;
  const auto of_floats = [](Kind kind, int rank, int bytes) {
    return KernelParameter{.kind = kind,
                           .dtype = f32,
                           .element_bytes = 4,
                           .element_alignment = 4,
                           .rank = rank,
                           .bytes = bytes,
                           .alignment = 4};
  };
  const bundle::StoredImage image = {
      .binary = {.entry = "k"},
      .parameters = {of_floats(Kind::number, 0, 4), of_floats(Kind::pointer, 0, 8),
                     of_floats(Kind::span, 0, 16), of_floats(Kind::view, 2, 40),
                     of_floats(Kind::record, 0, 12)},
      .variables = {{"offset", "offset"}}};
  const bundle::Index index = {.kernels = {{"k", {{std::string(kSeedTarget), 1}}}}};
  return "code\n" + bundle::encode(image) + '\n' + bundle::encode(index);
}

Inputs bundle_seeds() {
  const bundle::ContentsReader reader(source_file("tests/fixtures/bundles/version1.kpack"), "");
  Inputs seeds = {kernel_seed(), sealed_bundle(kernel_seed())};
  for (const bundle::StoredFunction& function : reader.index().functions) {
    seeds.push_back(function_seed(reader, function));
  }
  return seeds;
}

}  // namespace

const FuzzTarget kBundle = {"bundle", parse_bundle, bundle_seeds, true};

}  // namespace kiln::fuzz
