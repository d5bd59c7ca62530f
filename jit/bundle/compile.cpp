// Inputs to a bundle: list the variants, compile their kernels, and store both in a fixed order.
#include <map>
#include <mutex>

#include "base/log.hpp"
#include "base/parallel.hpp"
#include "cache/bundle_file.hpp"
#include "jit/bundle/encoding.hpp"
#include "jit/bundle/targets.hpp"
#include "jit/bundle/variant_list.hpp"
#include "jit/custom/image.hpp"
#include "jit/kernel_cache.hpp"

namespace kiln::bundle {
namespace {

class BundleCompiler {
 public:
  BundleCompiler(std::span<const BundleInput> inputs, const BundleOptions& options)
      : options_(options), inputs_(read_inputs(inputs, options)) {}

  std::string run() && {
    list_all_variants();
    report_unused_tunings();
    compile_all_kernels();
    Index index;
    std::ranges::transform(inputs_.targets, std::back_inserter(index.targets), stored_name);
    for (Job& job : jobs_) {
      if (index.functions.empty() || index.functions.back().name != job.program.function.name) {
        index.functions.push_back(job.program.function);
      }
      index.functions.back().targets.push_back({stored_name(job.target), store(job)});
    }
    for (const KernelInput& kernel : inputs_.kernels) {
      index.kernels.push_back({kernel.name});
      for (const auto& [target, image] : images_.at(&kernel)) {
        index.kernels.back().targets.push_back({target, store(image)});
      }
    }
    return std::move(writer_).finish(encode(index));
  }

 private:
  using BinaryPointer = std::shared_ptr<const runtime::Binary>;

  /// One program for one target.
  struct Job {
    const ProgramInput& program;
    const Target& target;
    VariantList list;
    std::vector<const BinaryPointer*> binaries;  ///< One for each of the list's sources.
  };

  struct BuiltImage {
    const custom::Source& source;
    std::shared_ptr<const custom::Image> image;
  };

  void advance(std::int64_t CompileProgress::* counter, std::int64_t by = 1) {
    const std::scoped_lock lock(mutex_);
    progress_.*counter += by;
    if (options_.progress) {
      options_.progress(progress_);
    }
  }

  void list_all_variants() {
    for (const ProgramInput& program : inputs_.programs) {
      for (const Target& target : inputs_.targets) {
        jobs_.push_back({program, target});
      }
    }
    std::vector<std::function<void()>> tasks;
    for (Job& job : jobs_) {
      tasks.emplace_back([&] {
        job.list = list_variants(job.program, job.target, inputs_, options_,
                                 [this] { advance(&CompileProgress::variants); });
      });
    }
    run_in_parallel(tasks);
  }

  void report_unused_tunings() const {
    for (const auto& [key, tuning] : inputs_.tunings) {
      const auto uses = [&key = key](const Job& job) {
        return job.list.tunings_used.contains(key);
      };
      if (std::ranges::none_of(jobs_, uses)) {
        logging::warn("the tuning result for {} on {} fits no variant in the bundle",
                      tuning.function, tuning.subject.card);
      }
    }
  }

  void compile_all_kernels() {
    std::vector<std::function<void()>> tasks;
    for (Job& job : jobs_) {
      const bool fast_math = job.program.function.fast_math;
      for (const codegen::KernelSource& source : job.list.sources) {
        const auto [entry, is_new] = binaries_.try_emplace({&job.target, fast_math, source.text});
        job.binaries.push_back(&entry->second);
        if (is_new) {
          tasks.emplace_back([&, fast_math, &binary = entry->second] {
            binary = detail::build_binaries(job.target, {&source, 1}, fast_math).front();
            advance(&CompileProgress::ready);
          });
        }
      }
    }
    add_custom_kernels(tasks);
    advance(&CompileProgress::kernels, std::ssize(tasks));
    run_in_parallel(tasks);
  }

  void add_custom_kernels(std::vector<std::function<void()>>& tasks) {
    for (const KernelInput& kernel : inputs_.kernels) {
      for (const Target& wanted : inputs_.targets) {
        const Target target = custom::kernel_target(wanted);
        const auto [entry, is_new] = images_[&kernel].try_emplace(
            stored_name(target), BuiltImage{kernel.source_for(target)});
        if (is_new) {
          tasks.emplace_back([this, target, &built = entry->second] {
            built.image = custom::build_image(built.source, target);
            advance(&CompileProgress::ready);
          });
        }
      }
    }
  }

  StoredBinary store(const runtime::Binary& binary, const std::string& entry) {
    return {entry, writer_.add(binary.code), writer_.add(binary.portable)};
  }

  int store(const BuiltImage& built) {
    const custom::Image& image = *built.image;
    StoredImage stored = {built.source.fingerprint().hex(), store(image.binary, image.entry),
                          image.parameters};
    for (const auto& [name, symbol] : image.variables) {
      stored.variables.push_back({name, symbol});
    }
    return writer_.add(encode(stored));
  }

  /// The part that lists the job's families.
  int store(Job& job) {
    std::vector<StoredBinary> binaries;
    for (std::size_t i = 0; i < job.binaries.size(); ++i) {
      binaries.push_back(store(**job.binaries[i], job.list.sources[i].entry));
    }
    for (Family& family : job.list.families) {
      for (Variant& variant : family.variants) {
        VariantList::Draft& draft = job.list.drafts[variant.plan_part];
        StoredPlan stored = {std::move(draft.plan)};
        for (const int kernel : draft.kernels) {
          stored.kernels.push_back(binaries[kernel]);
        }
        variant.plan_part = writer_.add(encode(stored));
      }
    }
    return writer_.add(encode(job.list.families));
  }

  const BundleOptions& options_;
  Inputs inputs_;
  std::vector<Job> jobs_;
  std::map<std::tuple<const Target*, bool, std::string_view>, BinaryPointer> binaries_;
  std::map<const KernelInput*, std::map<std::string, BuiltImage>> images_;  ///< Then by target.
  cache::BundleWriter writer_;
  std::mutex mutex_;
  CompileProgress progress_;
};

}  // namespace
}  // namespace kiln::bundle

std::string kiln::compile_bundle(ListView<BundleInput> inputs, const BundleOptions& options) {
  return bundle::BundleCompiler(inputs, options).run();
}
