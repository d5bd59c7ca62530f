// Kiln's side of bench/models: times the examples' models in bf16, and prints a line of JSON for
// each case. KILN_DEVICE chooses the device.
#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "bench/model_runner/weights.hpp"
#include "examples/gpt2/model.hpp"
#include "examples/resnet/model.hpp"

namespace kiln::bench {
namespace {

constexpr std::string_view kUsage =
    R"(usage: kiln_models [--tiny] [--explain] [--save FOLDER] CASE...
A CASE is gpt2/BATCHxLENGTH, decode/PROMPTxSTEPS or resnet18/BATCHxSIDE.
--tiny shrinks the models, --explain prints plans, and --save keeps weights, inputs and results.
)";

constexpr int kWarmUpCalls = 20;
constexpr int kTimedCalls = 50;
constexpr std::int64_t kMostSavedRows = 128;

struct Settings {
  bool is_tiny = false;
  bool explains = false;
  std::optional<std::filesystem::path> folder;
  Device device = Device::best();
};

struct ModelCase {
  std::string name;
  std::string model;
  std::int64_t first = 0;
  std::int64_t second = 0;
};

std::optional<ModelCase> parsed_case(const std::string& name) {
  ModelCase found = {name};
  std::istringstream text(name);
  char by = 0;
  std::getline(text, found.model, '/') >> found.first >> by >> found.second;
  const bool is_known =
      found.model == "gpt2" || found.model == "decode" || found.model == "resnet18";
  return is_known && text.eof() && by == 'x' && found.first > 0 && found.second > 0
             ? std::optional(found)
             : std::nullopt;
}

class ModelRun {
 public:
  ModelRun(const Settings& settings, ModelCase which)
      : settings_(settings), device_(settings.device), case_(std::move(which)) {}

  void run() {
    if (case_.model == "resnet18") {
      classify();
    } else {
      const Gpt2Sizes sizes = settings_.is_tiny ? Gpt2Sizes{2, 128, 1001, 64} : Gpt2Sizes();
      const auto model = converted<gpt2::Model>(gpt2_weights(sizes, device_));
      case_.model == "gpt2" ? score(model, sizes.vocabulary) : decode(model, sizes.vocabulary);
    }
    if (settings_.folder) {
      save(*settings_.folder / "values.safetensors", values_);
    }
  }

 private:
  double seconds_of(const std::function<void()>& work) const {
    device_.synchronize();
    const auto start = std::chrono::steady_clock::now();
    work();
    device_.synchronize();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  template <class Model>
  Model converted(const NamedTensors& weights) {
    if (settings_.folder) {
      save(*settings_.folder / "model.safetensors", weights);
    }
    std::optional<Model> model;
    converting_seconds_ = seconds_of([&] { model.emplace(weights, bf16); });
    return *model;
  }

  Tensor tokens(std::int64_t batch, std::int64_t length, std::int64_t vocabulary) {
    const Expr uniform = random_uniform(1, {batch, length});
    Tensor drawn = eval({astype(uniform * vocabulary, i64) % vocabulary}, {.device = device_})[0];
    values_.set("input", drawn);
    return drawn;
  }

  void measure(const std::function<void()>& first, const std::function<void()>& call, int warm_up,
               int calls) {
    device_.synchronize();
    reset_peak_memory(device_);
    const std::int64_t compiled = statistics().compiled;
    const double first_seconds = seconds_of(first);
    const auto repeat = [&](int count) {
      for (int done = 0; done < count; ++done) {
        call();
      }
    };
    repeat(warm_up);
    const Statistics before = statistics();
    const double seconds = seconds_of([&] { repeat(calls); });
    std::cout << R"({"case": ")" << case_.name << R"(", "us": )" << seconds / calls * 1e6
              << R"(, "first_s": )" << first_seconds << R"(, "converting_s": )"
              << converting_seconds_ << R"(, "peak_bytes": )" << memory_usage(device_).peak
              << R"(, "compiled": )" << before.compiled - compiled << R"(, "kernels": )"
              << (statistics().launches - before.launches) / calls << "}\n"
              << std::flush;
  }

  Tensor measure(const Function& function, const Tensor& input) {
    if (settings_.explains) {
      std::cerr << function.explain({input});
    }
    const Stream stream = device_.default_stream();
    std::vector<Tensor> results;
    measure([&] { results = function.call({input}); },
            [&] { function.run(stream, {input}, results); }, kWarmUpCalls, kTimedCalls);
    return results[0];
  }

  void score(const gpt2::Model& model, std::int64_t vocabulary) {
    const Tensor input = tokens(case_.first, case_.second, vocabulary);
    const Tensor logits = model.trimmed(measure(model.scorer(), input));
    // The end of the last sequence stands for them all, which are large.
    const std::int64_t rows = std::min(case_.second, kMostSavedRows);
    const std::int64_t pitch = logits.strides()[1];
    values_.set("result",
                logits.as_strided({rows, vocabulary}, {pitch, 1}, (input.size() - rows) * pitch));
  }

  void decode(const gpt2::Model& model, std::int64_t vocabulary) {
    if (case_.first + kWarmUpCalls + case_.second >= model.most_tokens()) {
      throw std::runtime_error(case_.name + " has more tokens than the model has room for");
    }
    const Tensor prompt = tokens(1, case_.first, vocabulary);
    if (settings_.explains) {
      std::vector<Argument> arguments = {prompt.as_strided({1, 1}, {1, 1}), 0};
      std::ranges::copy(model.empty_cache(), std::back_inserter(arguments));
      std::cerr << model.predictor(false).explain(arguments);
    }
    gpt2::Decoder decoder(model);
    std::vector<Tensor> chosen;
    const auto step = [&] { chosen.push_back(decoder.next(chosen.back())); };
    const auto first = [&] {
      chosen = {decoder.start(prompt)};
      step();
    };
    measure(first, step, kWarmUpCalls, static_cast<int>(case_.second));
    std::vector<std::byte> bytes;
    for (const Tensor& token : chosen) {
      std::ranges::copy(token.to_bytes(), std::back_inserter(bytes));
    }
    values_.set("result", Tensor::from_bytes(bytes, {std::ssize(chosen)}, i64, device_));
  }

  // The images have their channels last.
  void classify() {
    const ResnetSizes sizes = settings_.is_tiny ? ResnetSizes{2, 1, 16, 10} : ResnetSizes();
    const auto model = converted<resnet::Model>(resnet_weights(sizes, device_));
    const Tensor images =
        eval({random_normal(1, {case_.first, case_.second, case_.second, 3}, bf16)},
             {.device = device_})[0];
    const auto network =
        jit([&](const Expr& x) { return model.logits(transpose(x, {0, 3, 1, 2})); });
    values_.set("input", images);
    values_.set("result", measure(network, images));
  }

  const Settings& settings_;
  Device device_;
  ModelCase case_;
  NamedTensors values_;
  double converting_seconds_ = 0;
};

int run_cases(const std::vector<std::string>& words) {
  Settings settings;
  std::vector<ModelCase> cases;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--tiny") {
      settings.is_tiny = true;
    } else if (*word == "--explain") {
      settings.explains = true;
    } else if (*word == "--save" && word + 1 != words.end()) {
      settings.folder = *++word;
    } else if (const std::optional<ModelCase> found = parsed_case(*word)) {
      cases.push_back(*found);
    } else {
      cases.clear();
      break;
    }
  }
  if (cases.empty()) {
    std::cerr << kUsage;
    return 2;
  }
  for (const ModelCase& each : cases) {
    ModelRun(settings, each).run();
  }
  return 0;
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) try {
  return kiln::bench::run_cases({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
