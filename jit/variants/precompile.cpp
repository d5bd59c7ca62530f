#include "kiln/precompile.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "jit/access.hpp"
#include "jit/bundle/bundled_program.hpp"
#include "jit/bundle/usage.hpp"
#include "jit/function_state.hpp"
#include "jit/kernel_cache.hpp"
#include "jit/variants/sizes.hpp"
#include "kiln/options.hpp"

namespace kiln {
namespace detail {

class PrecompileJob {
 public:
  PrecompileJob(Function function, FunctionState::Blueprint blueprint, SizeRanges ranges)
      : function_(std::move(function)),
        blueprint_(std::move(blueprint)),
        ranges_(std::move(ranges)) {}
  PrecompileJob(const PrecompileJob&) = delete;
  PrecompileJob& operator=(const PrecompileJob&) = delete;
  ~PrecompileJob() { abandon(); }

  void start(bool background) {
    end_ = std::async(background ? std::launch::async : std::launch::deferred, [this] { run(); });
  }

  void abandon() {
    is_abandoned_ = true;
    if (end_.valid()) {
      end_.wait();
    }
  }

  const std::shared_future<void>& end() const { return end_; }
  CompileProgress progress() const { return {variants_, kernels_, ready_}; }

 private:
  using KernelPointer = std::shared_ptr<runtime::Kernel>;

  void run() {
    const VariantRequest& request = blueprint_.request;
    if (const auto bundled = blueprint_.program->bundled
                                 ? blueprint_.program->bundled
                                 : installed_program(request.graph, request.call, ranges_,
                                                     request.options, request.device)) {
      const CompileProgress loaded = bundled->load_all(request.device);
      variants_ = loaded.variants;
      kernels_ = loaded.kernels;
      ready_ = loaded.ready;
      return;
    }
    std::vector<codegen::Program> programs = lower_all();
    const std::map<std::string_view, KernelPointer> kernels = load_all(programs);
    // More would only push each other out. They are then planned when met, from cached kernels.
    if (programs.size() > *options().max_variants) {
      return;
    }
    for (codegen::Program& program : programs) {
      LoadedPlan loaded = {std::move(program.plan)};
      for (const codegen::KernelSource& source : program.kernels) {
        loaded.kernels.push_back(kernels.at(source.text));
      }
      JitAccess::state(function_).keep(blueprint_.program, std::move(loaded),
                                       blueprint_.request.device);
    }
  }

  std::vector<codegen::Program> lower_all() {
    VariantRequest request = blueprint_.request;
    std::vector<codegen::Program> programs;
    const auto lower = [&](const codegen::Call& call) -> const plan::Plan& {
      stop_if_abandoned();
      request.call = call;
      programs.push_back(request.lower_tuned());
      // The calls that this variant will serve are not new, so none of them would be recorded.
      bundle::record_call(request.graph, call, request.device.target(), request.options);
      ++variants_;
      return programs.back().plan;
    };
    if (!lower_all_sizes(request.graph, request.call, ranges_, lower)) {
      logging::warn("{} has too many variants to precompile them all; narrow the ranges",
                    request.graph.name);
    }
    return programs;
  }

  std::map<std::string_view, KernelPointer> load_all(std::span<const codegen::Program> programs) {
    const VariantRequest& request = blueprint_.request;
    std::map<std::string_view, KernelPointer> kernels;
    std::vector<std::function<void()>> tasks;
    for (const codegen::Program& program : programs) {
      for (const codegen::KernelSource& source : program.kernels) {
        if (const auto [entry, is_new] = kernels.try_emplace(source.text); is_new) {
          tasks.emplace_back([&, &kernel = entry->second] {
            stop_if_abandoned();
            kernel = load_kernels(request.device, {&source, 1}, request.options.fast_math).front();
            ++ready_;
          });
        }
      }
    }
    kernels_ = std::ssize(tasks);
    run_in_parallel(tasks);
    return kernels;
  }

  void stop_if_abandoned() const {
    if (is_abandoned_) {
      fail(ErrorKind::compile, "precompiling {} was abandoned", blueprint_.program->graph.name);
    }
  }

  Function function_;
  FunctionState::Blueprint blueprint_;
  SizeRanges ranges_;
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<std::int64_t> variants_ = 0;
  std::atomic<std::int64_t> kernels_ = 0;
  std::atomic<std::int64_t> ready_ = 0;
  std::shared_future<void> end_;
};

}  // namespace detail

namespace {

// A compiler must not be at work while exit destroys its statics. What belongs to the main thread
// is destroyed before any static, so that is when the jobs which it started are stopped.
void abandon_at_exit(const std::shared_ptr<detail::PrecompileJob>& job) {
  struct Jobs {
    std::vector<std::weak_ptr<detail::PrecompileJob>> all;
    ~Jobs() {
      // A child of a fork has none of their threads.
      for (std::size_t i = 0; i < all.size() && getpid() == process; ++i) {
        if (const auto running = all[i].lock()) {
          running->abandon();
        }
      }
    }
    pid_t process = getpid();
  };
  if (gettid() == getpid()) {
    thread_local Jobs jobs;
    std::erase_if(jobs.all, [](const auto& known) { return known.expired(); });
    jobs.all.push_back(job);
  }
}

Precompilation start_job(const Function& function, detail::FunctionState::Blueprint blueprint,
                         const PrecompileOptions& options) {
  const ir::Graph& graph = blueprint.program->graph;
  detail::check_ranges(options.dimensions);
  const codegen::Symbols dimensions = detail::dimensions_of(graph);
  for (const auto& [name, range] : options.dimensions) {
    if (std::ranges::count(dimensions.declared(), name, &plan::Symbol::name) == 0) {
      fail(ErrorKind::argument, "{} has no dimension '{}'", graph.name, name);
    }
  }
  const auto job =
      std::make_shared<detail::PrecompileJob>(function, std::move(blueprint), options.dimensions);
  job->start(options.background);
  if (options.background) {
    abandon_at_exit(job);
  } else {
    job->end().get();
  }
  return detail::JitAccess::wrap(job);
}

}  // namespace

bool Precompilation::is_done() const {
  return job_->end().wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void Precompilation::wait() const {
  job_->end().get();
}

CompileProgress Precompilation::progress() const {
  return job_->progress();
}

Precompilation precompile(const Function& function, ListView<Argument> example,
                          const PrecompileOptions& options) {
  return start_job(function, detail::JitAccess::state(function).blueprint(example, options.device),
                   options);
}

Precompilation precompile(const Function& function, const PrecompileOptions& options) {
  auto blueprint = detail::JitAccess::state(function).dense_blueprint(options.device);
  const detail::Program& program = *blueprint.program;
  const codegen::Symbols dimensions = detail::dimensions_of(program.graph);
  for (const plan::Symbol& dimension : dimensions.declared()) {
    if (!program.bundled && !options.dimensions.contains(dimension.name)) {
      fail(ErrorKind::argument, "to precompile {}, give a range for {}, or an example",
           program.graph.name, dimension.name);
    }
  }
  return start_job(function, std::move(blueprint), options);
}

}  // namespace kiln
