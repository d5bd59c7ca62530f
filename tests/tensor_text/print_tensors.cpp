// Prints each tensor of a .safetensors file, and ends each with a form feed.
#include <iostream>

#include "kiln/io.hpp"

int main(int argc, char** argv) try {
  for (const auto& [name, tensor] : kiln::load(argc > 1 ? argv[1] : "", kiln::Device::best())) {
    std::cout << tensor << '\f';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
