#include "jit/bundle/variant_list.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "jit/bundle/targets.hpp"
#include "jit/tuning/variant_request.hpp"
#include "jit/variants/coverage.hpp"
#include "jit/variants/sizes.hpp"

namespace kiln::bundle {
namespace {

using codegen::Call;

Call with_any_size(Call call) {
  call.any_size = true;
  return call;
}

// What a result overwrites is dense whatever else is.
Call with_any_layout(Call call) {
  for (Call::Argument& argument : call.arguments) {
    argument.layout = argument.by_value ? Layout() : Layout::any(std::ssize(argument.shape));
  }
  for (Call::Result& result : call.results) {
    result.aligned = false;
    if (result.in_place) {
      call.arguments[*result.in_place].layout = {.aligned = false};
    }
  }
  return with_any_size(std::move(call));
}

int number_of(const plan::Guard& guard, std::vector<plan::Guard>& known) {
  const auto same_step = [](const Formula::Step& a, const Formula::Step& b) {
    return a.op == b.op && a.operand == b.operand;
  };
  const auto found = std::ranges::find_if(known, [&](const plan::Guard& other) {
    return other.min == guard.min && other.max == guard.max &&
           std::ranges::equal(other.value.steps, guard.value.steps, same_step);
  });
  const auto number = static_cast<int>(found - known.begin());
  if (found == known.end()) {
    known.push_back(guard);
  }
  return number;
}

class VariantLister {
 public:
  VariantLister(const ProgramInput& program, const Target& target, const Inputs& inputs,
                const BundleOptions& options, const std::function<void()>& found)
      : program_(program), target_(target), inputs_(inputs), options_(options), found_(found) {}

  VariantList run() && {
    std::vector<Call> kinds =
        program_.is_stated && !program_.is_traced ? stated_calls() : std::vector<Call>();
    const std::size_t stated = kinds.size();
    kinds.insert(kinds.end(), program_.recorded.begin(), program_.recorded.end());
    std::vector<Call> uncovered;
    std::set<std::size_t> searched;
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      const Call& call = kinds[i];
      if (i >= stated && is_in_ranges(call)) {
        serve(call);
      }
      if (searched.insert(family_of(call, false)).second && !serve_ranges(call)) {
        uncovered.push_back(call);
      }
    }
    // The first variant that serves a call is used, so the slow ones that serve many come last.
    for (const Call& call : uncovered) {
      add(with_any_size(call), false);
    }
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      serve_any_layout(kinds[i]);
      if (i < stated) {
        std::ranges::for_each(kinds[i].arguments, [](auto& given) { given.by_value = false; });
        serve_any_layout(kinds[i]);
      }
    }
    return std::move(list_);
  }

 private:
  std::vector<Call> stated_calls() const {
    std::vector<Call> calls = {detail::dense_call(program_.graph)};
    if (!options_.in_place.empty()) {
      calls.push_back(detail::dense_call(program_.graph, options_.in_place));
    }
    return calls;
  }

  /// Guards that keep a plan within the stated ranges.
  std::vector<plan::Guard> range_guards() const {
    std::vector<plan::Guard> guards;
    const std::vector<StoredFunction::Dimension>& dimensions = program_.function.dimensions;
    for (std::int64_t i = 0; i < std::ssize(dimensions); ++i) {
      if (dimensions[i].min) {
        guards.push_back({{{{Formula::Op::symbol, i}}}, *dimensions[i].min, *dimensions[i].max});
      }
    }
    return guards;
  }

  bool is_in_ranges(const Call& call) const {
    return detail::guards_hold(
        range_guards(),
        detail::symbol_values(detail::dimensions_of(program_.graph).declared(), call));
  }

  std::size_t family_of(const Call& call, bool any_layout) {
    Family wanted = {.any_layout = any_layout};
    for (const Call::Argument& argument : call.arguments) {
      wanted.arguments.push_back({argument.layout, argument.by_value});
    }
    for (const Call::Result& result : call.results) {
      wanted.results.push_back({result.aligned, result.in_place});
    }
    const auto found = std::ranges::find_if(list_.families, [&](const Family& family) {
      return family.any_layout == any_layout && family.arguments == wanted.arguments &&
             family.results == wanted.results;
    });
    const std::size_t number = found - list_.families.begin();
    if (found == list_.families.end()) {
      list_.families.push_back(std::move(wanted));
    }
    return number;
  }

  /// Whether all calls like `call` are now served.
  bool serve_ranges(const Call& call) {
    const auto has_range = [](const auto& dimension) { return dimension.min.has_value(); };
    if (!std::ranges::all_of(program_.function.dimensions, has_range)) {
      return false;
    }
    const bool is_complete = detail::lower_all_sizes(
        program_.graph, call, options_.dimensions,
        [&](const Call& sized) -> const plan::Plan& { return serve(sized); });
    if (!is_complete) {
      logging::warn(
          "{} has too many variants for {} to list; some sizes will take the slower one for any "
          "size, unless the ranges are narrowed",
          program_.function.name, stored_name(target_));
    }
    return is_complete;
  }

  const plan::Plan& serve(const Call& call) {
    const Family& family = list_.families[family_of(call, false)];
    const std::vector<std::int64_t> symbols = detail::symbol_values(family.symbols, call);
    for (const Variant& variant : family.variants) {
      if (family.serves(variant, symbols)) {
        return list_.drafts[variant.plan_part].plan;
      }
    }
    return add(call, false);
  }

  void serve_any_layout(const Call& like) {
    const Call call = with_any_layout(like);
    if (list_.families[family_of(call, true)].variants.empty()) {
      add(call, true);
    }
  }

  const plan::Plan& add(const Call& call, bool any_layout) {
    const bool fast_math = program_.function.fast_math;
    const auto lower = [&](detail::Chosen chosen) {
      return codegen::lower(
          program_.graph, call, target_,
          {.fast_math = fast_math, .fuse = program_.function.fuse, .chosen = std::move(chosen)});
    };
    codegen::Program lowered = lower({});
    Variant variant = {.plan_part = static_cast<int>(list_.drafts.size()),
                       .any_size = call.any_size};
    if (!lowered.choices.empty() && !inputs_.tunings.empty()) {
      const auto tuning = inputs_.tunings.find(detail::fingerprint_of(lowered, target_, fast_math));
      variant.tuned = tuning != inputs_.tunings.end() &&
                      detail::take_winners(lowered, tuning->second, target_, fast_math, lower);
      if (variant.tuned) {
        list_.tunings_used.insert(tuning->first);
      }
    }
    std::ranges::copy(range_guards(), std::back_inserter(lowered.plan.guards));
    Family& family = list_.families[family_of(call, any_layout)];
    family.symbols = lowered.plan.symbols;
    for (const plan::Guard& guard : lowered.plan.guards) {
      variant.guards.push_back(number_of(guard, family.guards));
    }
    family.variants.push_back(std::move(variant));

    VariantList::Draft& draft = list_.drafts.emplace_back();
    draft.plan = std::move(lowered.plan);
    for (codegen::KernelSource& kernel : lowered.kernels) {
      const auto [entry, is_new] = source_numbers_.try_emplace(kernel.text, list_.sources.size());
      if (is_new) {
        list_.sources.push_back(std::move(kernel));
      }
      draft.kernels.push_back(entry->second);
    }
    found_();
    return draft.plan;
  }

  const ProgramInput& program_;
  const Target& target_;
  const Inputs& inputs_;
  const BundleOptions& options_;
  const std::function<void()>& found_;
  VariantList list_;
  std::unordered_map<std::string, int> source_numbers_;
};

}  // namespace

VariantList list_variants(const ProgramInput& program, const Target& target, const Inputs& inputs,
                          const BundleOptions& options, const std::function<void()>& found) {
  return VariantLister(program, target, inputs, options, found).run();
}

}  // namespace kiln::bundle
