#include "jit/remote/protocol.hpp"

#include <nlohmann/json.hpp>

#include <array>

#include "base/error.hpp"
#include "base/json.hpp"
#include "embedded/emulator.hpp"
#include "jit/compilers/compiler.hpp"
#include "jit/kernel_cache.hpp"
#include "jit/remote/cbor.hpp"

namespace kiln::detail {
namespace {

using nlohmann::json;

constexpr int kProtocolVersion = 1;
constexpr int kMostProcessors = 65536;

#if defined(__x86_64__)
constexpr std::string_view kHostMachine = "x86-64";
#else
constexpr std::string_view kHostMachine = "aarch64";
#endif

/// What code for `target` must agree on with the process that loads it.
std::string host_interface(const Target& target) {
  if (target.emulated) {
    return fmt::format("{} {}", kHostMachine, cache::Key::of({&embedded::emulator_abi, 1}).hex());
  }
  return std::string(target.is_gpu() ? "" : kHostMachine);
}

/// Stands for whichever compiler a server has.
class AnyCompiler final : public Compiler {
 public:
  explicit AnyCompiler(const Target& target) : identity_("served " + host_interface(target)) {}

  const std::string& identity() override { return identity_; }
  std::vector<std::string> options(const CompileJob& /*job*/) override { return {}; }
  runtime::Binary compile(const CompileJob& /*job*/) override { internal_error("only for keys"); }
  std::string assembly(const CompileJob& /*job*/) override { internal_error("only for keys"); }

 private:
  std::string identity_;
};

json encode_target(const Target& target) {
  return {{"name", target.name},
          {"emulated", target.emulated},
          {"processors", target.processors},
          {"cpu_model", target.cpu_model},
          {"host", host_interface(target)}};
}

/// From its name, so that no text of the client's becomes an option of a compiler.
Target decode_target(const json& fields) {
  const std::string name = fields.at("name");
  Target target = fields.at("emulated") ? emulated_target(name) : parse_target(name);
  if (fields.at("host") != host_interface(target)) {
    fail(ErrorKind::argument,
         "code for {} runs on the client's own processor, and this server has another kind of "
         "processor or another release of Kiln",
         name);
  }
  if (const std::string model = fields.at("cpu_model");
      name == "cpu" && model != target.cpu_model) {
    target = parse_target("cpu:" + model);
    target.name = name;
  }
  target.processors = whole_number<int>(fields.at("processors"));
  if (target.processors < 1 || target.processors > kMostProcessors) {
    fail(ErrorKind::argument, "no device has {} multiprocessors", target.processors);
  }
  return target;
}

json encode_call(const codegen::Call& call) {
  json fields = {
      {"any_size", call.any_size}, {"arguments", json::array()}, {"results", json::array()}};
  for (const codegen::Call::Argument& argument : call.arguments) {
    fields["arguments"].push_back({{"shape", argument.shape},
                                   {"strides", argument.strides},
                                   {"dense", argument.layout.dense},
                                   {"aligned", argument.layout.aligned},
                                   {"rules", argument.layout.rules},
                                   {"by_value", argument.by_value}});
  }
  for (const codegen::Call::Result& result : call.results) {
    fields["results"].push_back(
        {{"aligned", result.aligned}, {"in_place", result.in_place.value_or(-1)}});
  }
  return fields;
}

codegen::Call decode_call(const json& fields) {
  codegen::Call call = {.any_size = fields.at("any_size")};
  for (const json& given : fields.at("arguments")) {
    codegen::Call::Argument& argument = call.arguments.emplace_back();
    argument.shape = whole_numbers<std::int64_t>(given.at("shape"));
    argument.strides = whole_numbers<std::int64_t>(given.at("strides"));
    given.at("dense").get_to(argument.layout.dense);
    given.at("aligned").get_to(argument.layout.aligned);
    for (std::size_t axis = 0; axis < kMaxRank; ++axis) {
      argument.layout.rules[axis] = whole_number<std::int8_t>(given.at("rules").at(axis));
    }
    given.at("by_value").get_to(argument.by_value);
  }
  for (const json& given : fields.at("results")) {
    const int in_place = whole_number<int>(given.at("in_place"));
    call.results.push_back({.aligned = given.at("aligned"),
                            .in_place = in_place < 0 ? std::nullopt : std::optional(in_place)});
  }
  return call;
}

json encode_source(const codegen::KernelSource& source) {
  json fields = {{"entry", source.entry}, {"text", cbor_bytes(source.text)}};
  if (source.user != nullptr) {
    json& user = fields["user"] = {{"headers", json::array()},
                                   {"uses_toolkit", !source.user->toolkit_folders.empty()},
                                   {"variables", source.user->variables},
                                   {"has_launch_bounds", source.user->has_launch_bounds}};
    for (const SourceFile& header : source.user->headers) {
      user["headers"].push_back({{"name", header.name}, {"text", cbor_bytes(header.text)}});
    }
  }
  return fields;
}

codegen::KernelSource decode_source(const json& fields, const Target& target) {
  codegen::KernelSource source = {.entry = fields.at("entry"), .text = bytes_in(fields.at("text"))};
  if (!fields.contains("user")) {
    return source;
  }
  const json& given = fields.at("user");
  UserSource user = {.variables = given.at("variables"),
                     .has_launch_bounds = given.at("has_launch_bounds")};
  if (given.at("uses_toolkit")) {
    user.toolkit_folders = compiler_for(target).toolkit_folders();
  }
  for (const json& header : given.at("headers")) {
    user.headers.push_back({.name = header.at("name"), .text = bytes_in(header.at("text"))});
    // The emulator writes each to a file of that name.
    if (user.headers.back().name.find('/') != std::string::npos) {
      fail(ErrorKind::argument, "a header's name must hold no folder");
    }
  }
  source.user = std::make_shared<UserSource>(std::move(user));
  return source;
}

/// `decode(fields)` for a message of this version.
template <class Decode>
auto decode_message(std::string_view bytes, const Decode& decode) {
  try {
    const json fields = from_cbor(bytes);
    if (const int version = whole_number<int>(fields.at("version")); version != kProtocolVersion) {
      fail(ErrorKind::argument, "the message is of version {}, and this release reads version {}",
           version, kProtocolVersion);
    }
    return decode(fields);
  } catch (const json::exception& error) {
    fail(ErrorKind::argument, "the message is malformed: {}", error.what());
  }
}

}  // namespace

std::string encode_request(const KernelsRequest& request) {
  json fields = {{"version", kProtocolVersion},
                 {"target", encode_target(request.target)},
                 {"fast_math", request.options.fast_math}};
  if (request.program) {
    fields["program"] = request.program->text;
    fields["call"] = encode_call(request.program->call);
    fields["fuse"] = request.options.fuse;
    fields["chosen"] = request.options.chosen;
    const auto [bounds, overflow, assertions, printing] = request.options.checks;
    fields["checks"] = {bounds, overflow, assertions, printing};
  }
  for (const codegen::KernelSource& source : request.sources) {
    fields["sources"].push_back(encode_source(source));
  }
  return to_cbor(fields);
}

KernelsRequest decode_request(std::string_view bytes) {
  return decode_message(bytes, [](const json& fields) {
    KernelsRequest request = {.target = decode_target(fields.at("target")),
                              .options = {.fast_math = fields.at("fast_math")}};
    if (fields.contains("program")) {
      request.program = {.text = fields.at("program"), .call = decode_call(fields.at("call"))};
      fields.at("fuse").get_to(request.options.fuse);
      fields.at("chosen").get_to(request.options.chosen);
      const json& checks = fields.at("checks");
      request.options.checks = {checks.at(0), checks.at(1), checks.at(2), checks.at(3)};
      return request;
    }
    for (const json& source : fields.at("sources")) {
      request.sources.push_back(decode_source(source, request.target));
    }
    return request;
  });
}

std::string encode_binaries(const ServedBinaries& binaries) {
  json fields = {{"version", kProtocolVersion}, {"binaries", json::array()}};
  for (const auto& [key, binary] : binaries) {
    fields["binaries"].push_back({{"key", key.hex()},
                                  {"code", cbor_bytes(binary.code)},
                                  {"portable", cbor_bytes(binary.portable)}});
  }
  return to_cbor(fields);
}

ServedBinaries decode_binaries(std::string_view bytes) {
  return decode_message(bytes, [](const json& fields) {
    ServedBinaries binaries;
    for (const json& given : fields.at("binaries")) {
      if (const auto key = cache::Key::from_hex(given.at("key").get<std::string>())) {
        binaries[*key] = {.code = bytes_in(given.at("code")),
                          .portable = bytes_in(given.at("portable"))};
      }
    }
    return binaries;
  });
}

std::string refusal_message(std::string_view body) {
  const json fields = json::parse(body, nullptr, false);
  const bool is_from_kiln = fields.contains("error") && fields["error"].is_string();
  return is_from_kiln ? fields["error"].get<std::string>() : "it does not seem to be `kiln serve`";
}

cache::Key served_key(const Target& target, const codegen::KernelSource& source, bool fast_math) {
  AnyCompiler compiler(target);
  return binary_key(compiler, {target, source.text, source.entry, fast_math, source.user.get()});
}

std::string request_proof(std::string_view token, const cache::Key& body_hash) {
  const std::array<std::string_view, 2> parts = {"kernels request", body_hash.bytes()};
  return fmt::format("Kiln {}.{}", body_hash.hex(), cache::Key::signature(token, parts).hex());
}

cache::Key reply_signature(std::string_view token, std::string_view request,
                           std::string_view reply) {
  return cache::Key::signature(token,
                               std::array<std::string_view, 3>{"kernels reply", request, reply});
}

}  // namespace kiln::detail
