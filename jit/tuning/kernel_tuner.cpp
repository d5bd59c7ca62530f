// Tunes the parameters of a custom kernel.
#include <algorithm>
#include <functional>
#include <optional>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/kernel_state.hpp"
#include "jit/custom/signature.hpp"
#include "jit/tuning/batch_timer.hpp"
#include "jit/tuning/kernel_space.hpp"
#include "jit/tuning/race.hpp"
#include "jit/tuning/result_check.hpp"
#include "jit/tuning/scratch_launch.hpp"
#include "runtime/access.hpp"

namespace kiln {
namespace detail {
namespace {

double usual_tolerance(DType dtype) {
  return is_small_float(dtype) ? 0x1p-5 : (dtype == f32 ? 0x1p-12 : 0x1p-36);
}

class KernelTuner {
 public:
  KernelTuner(const KernelSpace& space, const KernelSearch& search,
              std::span<const KernelArgument> arguments)
      : space_(space),
        search_(search),
        stream_(space.device().default_stream()),
        original_(arguments, stream_),
        expected_(original_.clone()),
        got_(original_.clone()) {}

  Tuning::Problem run() && {
    const std::vector<KernelSettings>& all = space_.candidates();
    const Kernel defaults = space_.kernel_for(all.front());
    parameters_ =
        KernelAccess::state(defaults).on(runtime::Access::of(space_.device())).image().parameters;
    report(fmt::format("compiling {} candidates", all.size()));
    compile_candidates();
    report("computing the reference");
    compute_reference(candidates_.front());

    Tuning::Problem problem = {.description = "kernel " + space_.name()};
    std::vector<std::size_t> admitted;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const std::string name = KernelSpace::name_of(all[i]);
      report(fmt::format("  checking {} of {}: {}", i + 1, all.size(), name));
      const std::string rejection = find_fault(candidates_[i]);
      problem.candidates.push_back({.name = name, .rejection = rejection});
      if (rejection.empty()) {
        admitted.push_back(i);
      } else if (i == 0) {
        fail(ErrorKind::fault,
             "kernel {}: nothing was stored, as the defaults do not repeat their own results: {}",
             space_.name(), rejection);
      } else {
        report("    rejected: " + rejection);
      }
    }
    pick_winner(admitted, problem);
    return problem;
  }

 private:
  struct Candidate {
    KernelSettings settings;
    Kernel kernel;
    /// It runs first, so that a candidate that strays from a Span or a View harms nothing.
    std::optional<Kernel> checked;
    std::optional<Grid> grid;
  };

  void compile_candidates() {
    const bool knows_bounds = std::ranges::any_of(parameters_, [](const KernelParameter& each) {
      return each.kind == KernelParameter::Kind::span || each.kind == KernelParameter::Kind::view;
    });
    std::vector<std::function<void()>> tasks;
    const auto compile = [&](const Kernel& kernel) {
      tasks.emplace_back([this, kernel] {
        try {
          kernel.prepare(space_.device());
        } catch (const Error& error) {
          // Its launch will fail in the same way, and that is what is reported.
          logging::info("a candidate failed to compile or load: {}", error.what());
        }
      });
      return kernel;
    };
    for (const KernelSettings& settings : space_.candidates()) {
      candidates_.push_back({settings, compile(space_.kernel_for(settings))});
      if (knows_bounds) {
        candidates_.back().checked =
            compile(space_.kernel_for(settings, {.bounds = true, .assertions = true}));
      }
    }
    run_in_parallel(tasks);
  }

  void run_checked(const ScratchLaunch& scratch, const Candidate& candidate) const {
    scratch.restore(original_);
    try {
      candidate.checked->launch(stream_, *candidate.grid, scratch.arguments());
    } catch (const Error& error) {
      // Checks take registers and shared memory, which the candidate itself may do without.
      logging::info("a candidate could not be run with checks: {}", error.what());
    }
    stream_.synchronize();
  }

  void run_on(const ScratchLaunch& scratch, Candidate& candidate) const {
    if (!candidate.grid) {
      candidate.grid = search_.grid(candidate.settings);
      if (candidate.checked) {
        run_checked(scratch, candidate);
      }
    }
    scratch.restore(original_);
    candidate.kernel.launch(stream_, *candidate.grid, scratch.arguments());
    stream_.synchronize();
  }

  bool is_written(std::size_t number) const {
    return parameters_[number].writable &&
           KernelAccess::tensor(original_.arguments()[number]) != nullptr;
  }

  // An output may hold the right answer already, from an earlier launch, and would then hide a
  // candidate that leaves some of it unwritten. So what the defaults don't need is spoiled.
  void compute_reference(Candidate& defaults) {
    run_on(expected_, defaults);
    const ScratchLaunch before = original_.clone();
    for (std::size_t number = 0; number < parameters_.size(); ++number) {
      if (is_written(number)) {
        before.restore(original_);
        original_.spoil(number);
        if (!find_fault(defaults).empty()) {
          original_.restore(before);
        }
      }
    }
  }

  std::string find_fault(Candidate& candidate) const {
    try {
      run_on(got_, candidate);
    } catch (const Error& error) {
      return error.what();
    }
    for (std::size_t number = 0; number < parameters_.size(); ++number) {
      const std::string wrong = is_written(number) ? differences_in(number) : "";
      if (!wrong.empty()) {
        return fmt::format("{} of {} are not what the defaults give", wrong,
                           custom::describe_parameter(parameters_, number));
      }
    }
    return {};
  }

  std::string differences_in(std::size_t number) const {
    const auto dense = [&](const ScratchLaunch& scratch) {
      const Tensor& tensor = *KernelAccess::tensor(scratch.arguments()[number]);
      return tensor.is_dense() ? tensor : tensor.to(space_.device());
    };
    const Tensor got = dense(got_);
    return counter_.describe(stream_, got, dense(expected_),
                             search_.tolerance.value_or(usual_tolerance(got.dtype())));
  }

  // Each launch starts from the caller's data: a kernel that appends would overrun on its own.
  void pick_winner(std::span<const std::size_t> admitted, Tuning::Problem& problem) const {
    report(fmt::format("  timing {}", admitted.size()));
    BatchTimer timer(stream_);
    std::vector<ScratchLaunch> copies = {got_};
    const auto seconds_of = [&](std::size_t i) {
      const Candidate& candidate = candidates_[admitted[i]];
      for (const ScratchLaunch& copy : copies) {
        copy.restore(original_);
      }
      auto next = copies.begin();
      return timer.seconds_per_call(std::ssize(copies), 1, [&] {
        candidate.kernel.launch(stream_, *candidate.grid, (next++)->arguments());
      });
    };
    const std::int64_t calls =
        std::min(BatchTimer::calls_for(seconds_of(0)), timer.copies_for(original_.bytes()));
    while (std::ssize(copies) < calls) {
      copies.push_back(original_.clone());
    }
    const RaceResult result = race(admitted.size(), seconds_of);
    problem.winner = admitted[result.winner];
    for (std::size_t i = 0; i < admitted.size(); ++i) {
      Tuning::Candidate& candidate = problem.candidates[admitted[i]];
      candidate.seconds = result.seconds[i];
      report(fmt::format("  {} {:10.2f} us  {}", i == result.winner ? '*' : ' ',
                         candidate.seconds * 1e6, candidate.name));
    }
  }

  void report(const std::string& line) const {
    if (search_.progress) {
      search_.progress(line);
    }
  }

  const KernelSpace& space_;
  const KernelSearch& search_;
  Stream stream_;
  ScratchLaunch original_;
  ScratchLaunch expected_;
  ScratchLaunch got_;
  std::vector<KernelParameter> parameters_;
  std::vector<Candidate> candidates_;
  DifferenceCounter counter_;
};

}  // namespace
}  // namespace detail

Tuning tune(const Kernel& kernel, const KernelSearch& search, ListView<KernelArgument> arguments) {
  const detail::KernelSpace space(kernel, search, arguments);
  const detail::TuningStore store = detail::TuningStore::from_environment();
  store.require_writable();
  space.device().synchronize();
  const Tuning::Problem problem = detail::KernelTuner(space, search, arguments).run();
  store.write({.subject = space.subject(),
               .function = kernel.name(),
               .choices = {{problem.description, problem.candidates[problem.winner].name}}});
  return {{problem}, store.path_of(space.subject())};
}

}  // namespace kiln
