// Tunes one kind of call, a problem at a time, each with the winners of those before it.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "jit/tuning/result_check.hpp"
#include "jit/tuning/stopwatch.hpp"
#include "kiln/tune.hpp"

namespace kiln::detail {

class Tuner {
 public:
  Tuner(VariantRequest request, TuneOptions options);
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  virtual ~Tuner() = default;

  /// Stores the winners too. It may be called once.
  Tuning run(const Arguments& arguments, std::span<const TensorType> result_types);

 protected:
  struct Contender {
    Chosen chosen;
    codegen::Program program;
    std::unique_ptr<Executable> executable;  ///< Null if it was rejected.
  };

  /// Tests plant a faulty candidate, and times, through these.
  virtual codegen::Program lower(const Chosen& chosen) const { return request_.lower(chosen); }
  virtual double seconds_of(const Contender& contender);

 private:
  /// The numbers of the choices that are between the same candidates for the same problem.
  using Alike = std::vector<std::size_t>;

  std::unique_ptr<Executable> load(const codegen::Program& program) const;
  void compile_together(std::span<const Contender> contenders) const;
  std::string admit(Contender& contender) const;
  void pick_winner(std::span<const Contender> contenders, Tuning::Problem& problem);
  Tuning::Problem tune_problem(const codegen::Choice& choice, const Alike& alike);
  std::string store_winners(const TuningStore& store, const codegen::Program& untuned) const;
  void report(const std::string& line) const;

  VariantRequest request_;
  TuneOptions options_;
  Chosen winners_;
  std::optional<ScratchCall> scratch_;
  std::optional<ResultCheck> check_;
  std::optional<Stopwatch> stopwatch_;
};

}  // namespace kiln::detail
