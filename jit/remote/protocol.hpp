// What a client with no compiler and `kiln serve` say to each other, at POST /v1/kernels.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/target.hpp"
#include "cache/key.hpp"
#include "codegen/lower.hpp"
#include "runtime/device.hpp"

namespace kiln::detail {

inline constexpr std::string_view kKernelsRoute = "/v1/kernels";
inline constexpr std::string_view kSignatureHeader = "kiln-signature";

struct KernelsRequest {
  /// A server lowers this by itself, and so compiles no source but its own.
  struct Program {
    std::string text;
    codegen::Call call;  ///< Once decoded, it has yet to be held against the program.
  };

  Target target;
  codegen::LowerOptions options;
  std::optional<Program> program;
  std::vector<codegen::KernelSource> sources;  ///< If there is no program.
};

/// By `served_key`.
using ServedBinaries = std::map<cache::Key, runtime::Binary>;

// Both are CBOR, with a version. Decoding throws ErrorKind::argument, saying what is wrong.
std::string encode_request(const KernelsRequest& request);
KernelsRequest decode_request(std::string_view bytes);
std::string encode_binaries(const ServedBinaries& binaries);
ServedBinaries decode_binaries(std::string_view bytes);

/// The message in the body of a refusal.
std::string refusal_message(std::string_view body);

/// Names a binary by all that it depends on but the compiler, so both sides can work it out.
cache::Key served_key(const Target& target, const codegen::KernelSource& source, bool fast_math);

// A client has no TLS, so it never sends its token, and it takes only replies signed with it.

/// The value of the Authorization header: "Kiln", the body's hash, a dot, and its signature.
std::string request_proof(std::string_view token, const cache::Key& body_hash);
cache::Key reply_signature(std::string_view token, std::string_view request,
                           std::string_view reply);

}  // namespace kiln::detail
