// The work that is done in a worker process: whatever compiles, or first meets a client's program.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "jit/program.hpp"
#include "kiln/bundle.hpp"

namespace kiln::service {

// Each encodes a job. Equal jobs have equal bytes.

/// Parses and lowers a program, to show that the service can afford to. It gives nothing back.
std::string trial_job(const detail::ProgramText& program, const std::string& target);
/// Takes an encoded KernelsRequest, and gives encoded binaries.
std::string kernels_job(std::string_view request, bool allows_source);
/// Gives a `.kpack`.
std::string bundle_job(const std::vector<BundleInput>& inputs, const BundleOptions& options);

/// Gives the result of an encoded job, or throws.
std::string do_job(std::string_view bytes);

struct Outcome {
  int status = 200;
  std::string body;  ///< The result, or the reason for a refusal.
  std::int64_t compiled = 0;
  std::int64_t cache_hits = 0;
  std::string remote_outage;  ///< Why the remote cache could not be used, if so.
};

std::string encode_outcome(const Outcome& outcome);
/// Throws if it was cut short.
Outcome decode_outcome(std::string_view bytes);

/// A worker finds its job on standard input, and writes the outcome here.
inline constexpr int kOutcomeDescriptor = 3;

/// The whole life of a worker process.
[[noreturn]] void work(std::uint64_t memory_limit);

}  // namespace kiln::service
