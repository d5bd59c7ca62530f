// The part of the C++ API that has no symbol: fields in their order, enumerators, templates and
// inline members. It is compiled and never run. Add to this file at a release, and change nothing.
#include <kiln/kiln.hpp>

using namespace kiln;

namespace {

template <class... T>
void use(const T&... /*values*/) {}

template <class... Enum>
constexpr bool count_from_0(Enum... values) {
  int next = 0;
  return ((static_cast<int>(values) == next++) && ...);
}

}  // namespace

static_assert(count_from_0(boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64,
                           f8e4m3, f8e5m2, DType::i4));
static_assert(count_from_0(ErrorKind::argument, ErrorKind::syntax, ErrorKind::shape,
                           ErrorKind::dtype, ErrorKind::io, ErrorKind::unavailable,
                           ErrorKind::compile, ErrorKind::device, ErrorKind::out_of_memory,
                           ErrorKind::fault, ErrorKind::internal));
static_assert(count_from_0(MemoryKind::device, MemoryKind::pinned, MemoryKind::unified,
                           MemoryKind::shared));
static_assert(count_from_0(LogLevel::debug, LogLevel::info, LogLevel::warning, LogLevel::error,
                           LogLevel::off));
static_assert(count_from_0(PadMode::constant, PadMode::edge, PadMode::reflect, PadMode::wrap));
static_assert(count_from_0(GeluApproximation::none, GeluApproximation::tanh));
static_assert(count_from_0(blas::Triangle::lower, blas::Triangle::upper));
static_assert(count_from_0(blas::Diagonal::stored, blas::Diagonal::unit));
static_assert(count_from_0(blas::Side::left, blas::Side::right));

void options_of_operations(const Expr& x, const ScoreFn& score, const MaskFn& mask) {
  use(Axes(), Axes(0), Axes({0, 1}), Dims{1, x.size()}, Dims(Shape{1}), OptionalOperand(1.0));
  use(ReduceOptions{.keepdims = true}, SumOptions{.dtype = f32, .keepdims = true});
  use(VarianceOptions{.ddof = 1, .keepdims = true}, MatmulOptions{.out_dtype = f32, .tf32 = true});
  use(SliceBounds{.start = 0, .stop = 1, .step = 1}, PadWidth{.before = 1, .after = 1});
  use(PadOptions{.mode = PadMode::edge, .constant_values = 0});
  use(SortOptions{.descending = true}, TopKOptions{.largest = true});
  use(TopK{.values = x, .indices = x}, GeluOptions{.approximate = GeluApproximation::tanh});
  use(BatchNormOptions{.weight = x, .bias = x, .training = true, .eps = 0.1});
  use(MaxPoolOptions{.stride = Size2d(1, 2), .padding = 1, .dilation = 1, .ceil_mode = true});
  use(AvgPoolOptions{.stride = 1,
                     .padding = 1,
                     .ceil_mode = true,
                     .count_include_pad = true,
                     .divisor_override = 1});
  use(Conv1dOptions{.stride = 1, .padding = 1, .dilation = 1, .groups = 1});
  use(Conv2dOptions{
      .stride = {1, 2}, .groups = 1, .same_size = true, .out_dtype = f32, .tf32 = true});
  use(AttentionOptions{
      .mask = x, .scale = 1, .causal = true, .kv_lengths = x, .score_fn = score, .mask_fn = mask});
}

void programs(const Tensor& t, const Stream& stream, const Error& error) {
  const Checks checks = {.bounds = true, .overflow = true, .assertions = true, .printing = true};
  const JitOptions options = {.dynamic = {JitOptions::Dynamic{.arg = 0, .axis = 0, .name = "N"}},
                              .in_place = {JitOptions::InPlace{.result = 0, .arg = 0}},
                              .device = t.device(),
                              .fast_math = true,
                              .fuse = true,
                              .checks = checks};
  const Jitted<Expr> one = jit([](const Expr& x, const Expr& y) { return x + y; }, options);
  const auto [a, b] = jit([](std::span<const Expr> x) { return std::tuple(x[0], x[1]); })(t, 1);
  const Plan plan = one.prepare(t, 1.0);
  use(a, b, plan, one(t, true), one(stream, t, 1), eval(t + 1), eval(t + 1, t * 2)[1]);
  use(Checks::all().any(), checks == Checks(), error.kind(), t.device() == stream.device());
  use(ListView<Argument>({t, 1}), TensorType{.dtype = f32, .shape = {1}} == TensorType());
  use(TuneOptions{.candidates = 1, .progress = [](const std::string& /*line*/) {}});

  NamedTensors named = {{"t", t}};
  use(named.contains("t"), named.size(), named.begin(), named.end(), named.metadata()["key"]);
}

void compiling_ahead(const Function& function, const Tensor& t) {
  const SizeRanges ranges = {{"N", SizeRange{.min = 1, .max = 2}}};
  use(PrecompileOptions{.dimensions = ranges, .device = t.device(), .background = true});
  use(BundleInput{.text = "",
                  .file_name = "",
                  .function = "",
                  .kernel = {},
                  .traced = function,
                  .arguments = {t}});
  use(BundleOptions{.targets = {"cpu"},
                    .dimensions = ranges,
                    .in_place = {{0, 0}},
                    .fast_math = true,
                    .progress = [](const CompileProgress& /*progress*/) {}});
  use(Options{.cache_dir = "",
              .cache_size = 1,
              .cache_seeds = {},
              .tuning_dir = "",
              .remote_cache = "",
              .remote_cache_key = "",
              .server = "",
              .server_token = "",
              .record = "",
              .log = LogLevel::off,
              .no_compile = true,
              .max_kernels = 1,
              .max_variants = 1});
}

void kernels(const Kernel& kernel, const ScalarFunction& scalar, const Tensor& t) {
  use(KernelOptions{.template_arguments = {"float"},
                    .defines = {{"A", "1"}},
                    .include_folders = {"."},
                    .headers = {{"a.h", ""}},
                    .variables = {"v"},
                    .file_name = "",
                    .fast_math = true,
                    .checks = {}});
  const Grid grid = {{1, 1, 1}, 32, 0};
  use(grid.blocks().x, grid.threads().y, grid.threads().z, grid.shared_bytes(), Grid(1));
  use(Grid::dynamic(Dim3(1), 1, 0), Grid::covering(1, 0), Grid::looping(1, 0));
  use(ListView<KernelArgument>(
      {t, 1, 1.0, 1.0F, nullptr, KernelArgument::address(nullptr), KernelArgument::bytes({})}));

  const TypedKernel<Span<const Float16>, View<BFloat16, 2>, float*, int> typed(kernel);
  typed(grid, Span<Float16>(t), View<BFloat16, 2>(t), t, 1);
  typed(t.device().default_stream(), 1, t, t, nullptr, 1);
  use(typed.kernel(), Span<int>(t).tensor(), Float16{.bits = 0}, BFloat16{.bits = 0});

  use(ScalarOptions{.parameters = {f32}, .result = f32, .file_name = ""}, scalar(t, 1));
  use(CallGrid(1), CallGrid({1}, {32}, 0), CallArgument(t), CallArgument::bytes({}));
  use(CallArgument::output(f32, {1}), CallArgument::output(t));
  use(KernelSearch{.parameters = {{"A", {1, 2}}},
                   .grid = [](const KernelSettings& settings) { return Grid(settings.at("A")); },
                   .allows = {},
                   .tolerance = 0.1,
                   .progress = {}});
}

void containers(const Tensor& t, const Stream& stream) {
  const Vector<int> vector(1, stream);
  const Stack<int> stack(1, stream.device());
  const Queue<int> queue(1, stream);
  const HashSet<int> set(1, stream);
  const HashMap<int, float> map(1, stream);
  vector.push(t);
  stack.push(t);
  queue.push(t);
  set.insert(t);
  set.erase(t);
  map.insert(t, t);
  map.erase(t);
  use(vector.items(), stack.items(), stack.pop(1), queue.items(), queue.pop(1), set.items());
  const Container::Found found = map.find(t);
  const Container::Entries entries = map.entries();
  use(set.contains(t), map.contains(t), found.values, found.found, entries.keys, entries.values);
}

void figures(const Statistics& s, const MemoryUsage& m, const Allocation& a) {
  use(s.launches, s.compiled, s.cache_hits, s.variants, s.compiler_seconds);
  use(m.used, m.peak, m.cached, m.pinned, m.free, m.total, m.limit);
  use(a.address, a.bytes, a.memory, a.purpose);
}

void tuning_results(const Tuning& tuning, const TunedKernel& tuned) {
  const Tuning::Problem& problem = tuning.problems[0];
  const Tuning::Candidate& candidate = problem.candidates[problem.winner];
  use(tuning.file, problem.description, candidate.name, candidate.seconds, candidate.rejection);
  use(tuned.settings, tuned.kernel, tuned.grid, tuned.is_stored);
}

void profiles(const Profile& profile, const CompileProgress& progress) {
  const ProfiledLaunch& l = profile.launches[0];
  use(l.function, l.kernel, l.computes, l.schedule, l.reads, l.writes, l.device, l.stream, l.call);
  use(l.start, l.seconds, l.bytes, l.operations, l.blocks, l.threads, l.registers, l.shared_bytes);
  const Ceiling& ceiling = l.ceiling;
  use(ceiling.bytes_per_second, ceiling.operations_per_second, ceiling.measured, profile.omitted);
  const Profile::Compilation& compilation = profile.compilations[0];
  const CompileEvent& event = compilation.event;
  use(compilation.start, event.kernel, event.target, event.seconds);
  use(progress.variants, progress.kernels, progress.ready);
}
