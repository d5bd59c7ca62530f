// Continues a prompt with GPT-2. See docs/models.md.
#include <charconv>
#include <chrono>
#include <cstring>
#include <iostream>
#include <stdexcept>

#include "model.hpp"
#include "tokenizer.hpp"

namespace {

constexpr std::string_view kUsage = R"(usage: example_gpt2 FOLDER PROMPT [COUNT [LOGITS.npy]]
FOLDER holds model.safetensors, vocab.json and merges.txt. COUNT tokens are added, by default 50.
LOGITS.npy is given the logits of the prompt's own tokens.
)";

std::int64_t count_of(std::string_view text) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  return error == std::errc() && end == text.data() + text.size() ? count : 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  const std::int64_t count = arguments.size() > 2 ? count_of(arguments[2]) : 50;
  if (arguments.size() < 2 || arguments.size() > 4 || arguments[1].empty() || count < 1) {
    std::cerr << kUsage;
    return 2;
  }
  const std::filesystem::path folder = arguments[0];
  const gpt2::Tokenizer tokenizer(folder);
  const std::vector<std::int64_t> words = tokenizer.encode(arguments[1]);

  const kiln::Device device = kiln::Device::best();
  const gpt2::Model model(kiln::load(folder / "model.safetensors", device),
                          device.name() == "cpu" ? kiln::f32 : kiln::bf16);
  if (count > model.most_tokens() - std::ssize(words)) {
    throw std::runtime_error("the model has room for " + std::to_string(model.most_tokens()) +
                             " tokens in all, and the prompt has " + std::to_string(words.size()));
  }
  const auto prompt = kiln::Tensor::from_bytes(std::as_bytes(std::span(words)),
                                               {1, std::ssize(words)}, kiln::i64, device);
  if (arguments.size() > 3) {
    kiln::save_npy(arguments[3], model.trimmed(model.scorer()(prompt)));
  }

  gpt2::Decoder decoder(model);
  decoder.next(decoder.start(prompt));  // The warm-up.
  device.synchronize();
  const std::int64_t variants = kiln::statistics().variants;
  const auto begin = std::chrono::steady_clock::now();

  std::cout << arguments[1];
  kiln::Tensor token = decoder.start(prompt);
  for (std::int64_t done = 0; done < count; ++done) {
    token = done == 0 ? token : decoder.next(token);
    std::int64_t number = 0;
    std::memcpy(&number, token.to_bytes().data(), sizeof(number));
    std::cout << tokenizer.decode(number) << std::flush;
  }
  std::cout << '\n' << std::flush;
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - begin;
  std::cerr << count << " tokens in " << seconds.count() << " s on " << device.name() << ", with "
            << kiln::statistics().variants - variants << " compiles after the warm-up\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
