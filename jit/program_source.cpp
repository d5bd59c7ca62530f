#include "jit/program_source.hpp"

#include <algorithm>
#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "jit/call_checks.hpp"
#include "jit/recent.hpp"
#include "jit/trace.hpp"
#include "kiln/options.hpp"
#include "ops/access.hpp"

namespace kiln::detail {
namespace {

constexpr int kTracesBeforeWarning = 8;

class DeclaredSource final : public ProgramSource {
 public:
  explicit DeclaredSource(Program program)
      : program_(std::make_shared<Program>(std::move(program))) {}

  std::shared_ptr<const Program> program_for(std::span<const Argument> arguments) override {
    check_arguments(program_->graph.name, program_->parameters(), arguments);
    return program_;
  }

  std::shared_ptr<const Program> declared() const override { return program_; }
  bool specialises_on_numbers() const override { return false; }

 private:
  std::shared_ptr<const Program> program_;
};

bool same_type(const ir::NodePtr& a, const ir::NodePtr& b) {
  return a->dtype == b->dtype && a->shape == b->shape;
}

class TracedSource final : public ProgramSource {
 public:
  TracedSource(TracedBody body, std::optional<int> arity, std::vector<JitOptions::Dynamic> dynamic)
      : body_(std::move(body)), arity_(arity), dynamic_(std::move(dynamic)) {}

  std::shared_ptr<const Program> program_for(std::span<const Argument> arguments) override {
    if (arity_) {
      check_count(name_, *arity_, arguments.size());
    }
    std::vector<ir::NodePtr> parameters = parameters_for(name_, arguments, dynamic_);
    check_arguments(name_, parameters, arguments);
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const Program> program = programs_.find([&](const Program& traced) {
      return std::ranges::equal(traced.parameters(), parameters, same_type);
    });
    if (program == nullptr) {
      program = std::make_shared<Program>(trace(parameters));
      programs_.add(program);
      watch_sizes(std::move(parameters));
    }
    return program;
  }

  bool specialises_on_numbers() const override { return true; }

 private:
  Program trace(const std::vector<ir::NodePtr>& parameters) const {
    std::vector<Expr> inputs;
    for (const ir::NodePtr& parameter : parameters) {
      inputs.push_back(ops::Access::wrap(parameter));
    }
    const std::vector<Expr> results = body_(inputs);
    if (results.empty()) {
      fail(ErrorKind::argument, "{} returns no result", name_);
    }
    return make_program(name_, parameters, results);
  }

  // Warns, once, when it is changing sizes that have caused many traces.
  void watch_sizes(std::vector<ir::NodePtr> parameters) {
    std::swap(parameters, last_parameters_);
    for (std::size_t arg = 0; arg < std::min(parameters.size(), last_parameters_.size()); ++arg) {
      const ir::Indices& before = parameters[arg]->shape;
      const ir::Indices& after = last_parameters_[arg]->shape;
      if (before.size() != after.size() || before == after) {
        continue;
      }
      if (++size_changes_ == kTracesBeforeWarning) {
        const auto axis = std::ranges::mismatch(before, after).in1 - before.begin();
        logging::warn(
            "a function has been compiled again {0} times for new sizes, last when axis {1} of "
            "argument {2} went from {3} to {4}; to compile once, give kiln::jit the option "
            ".dynamic = {{{{.arg = {2}, .axis = {1}, .name = \"n\"}}}}",
            size_changes_, axis, arg, before[axis].to_string(), after[axis].to_string());
      }
      return;
    }
  }

  const std::string name_ = "traced";
  TracedBody body_;
  std::optional<int> arity_;
  std::vector<JitOptions::Dynamic> dynamic_;

  std::recursive_mutex mutex_;  ///< The lambda runs under it, and may call its own function.
  Recent<Program> programs_{*kiln::options().max_variants};
  std::vector<ir::NodePtr> last_parameters_;
  std::int64_t size_changes_ = 0;
};

}  // namespace

std::unique_ptr<ProgramSource> declared_source(Program program) {
  return std::make_unique<DeclaredSource>(std::move(program));
}

std::unique_ptr<ProgramSource> traced_source(TracedBody body, std::optional<int> arity,
                                             std::vector<JitOptions::Dynamic> dynamic) {
  return std::make_unique<TracedSource>(std::move(body), arity, std::move(dynamic));
}

}  // namespace kiln::detail
