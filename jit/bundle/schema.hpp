// The name under which each field is stored. One list serves both reading and writing.
//
// Every later release must read what was once written, so a name never changes or goes. A new field
// is listed with `io.added`: it is left out while it has its type's zero value, so only a bundle
// that uses it needs the newer reader. A reader refuses a name that it does not know, unless that
// starts with '_', which marks what may be ignored.
#pragma once

#include <array>
#include <string_view>

#include "jit/bundle/contents.hpp"
#include "jit/bundle/usage.hpp"

namespace kiln::bundle {

/// By plan::Parameter::Source.
inline constexpr auto kSourceNames = std::to_array<std::string_view>(
    {"argument", "result", "temporary", "formula", "fault_record", "converted"});

void fields(auto& io, Layout& layout) {
  io("dense", layout.dense);
  io("aligned", layout.aligned);
  io.added("rules", layout.rules);
}

void fields(auto& io, plan::Symbol& symbol) {
  io("name", symbol.name);
  io("argument", symbol.argument);
  io("axis", symbol.axis);
  io("is_stride", symbol.is_stride);
}

void fields(auto& io, plan::Guard& guard) {
  io("value", guard.value);
  io("min", guard.min);
  io("max", guard.max);
}

void fields(auto& io, plan::Argument& argument) {
  io("name", argument.name);
  io("dtype", argument.dtype);
  io("shape", argument.shape);
  io("layout", argument.layout);
  io("by_value", argument.by_value);
}

void fields(auto& io, plan::Result& result) {
  io("dtype", result.dtype);
  io("shape", result.shape);
  io("aligned", result.aligned);
  io("in_place", result.in_place);
}

void fields(auto& io, plan::Parameter& parameter) {
  io("source", parameter.source);
  io("number", parameter.number);
  io("formula", parameter.formula);
  io("offset", parameter.offset);
  io("bytes", parameter.bytes);
  io("dtype", parameter.dtype);
}

void fields(auto& io, plan::TensorMap& map) {
  io("base", map.base);
  io("start", map.start);
  io("element_bytes", map.element_bytes);
  io("sizes", map.sizes);
  io("strides", map.strides);
  io("box", map.box);
  io.added("gaps", map.gaps);
}

void fields(auto& io, plan::Work::Traffic& traffic) {
  io("source", traffic.source);
  io("number", traffic.number);
  io("written", traffic.written);
  io("bytes", traffic.bytes);
}

void fields(auto& io, plan::Work& work) {
  io("computes", work.computes);
  io("schedule", work.schedule);
  io("traffic", work.traffic);
  io("operations", work.operations);
  io("multiplies", work.multiplies);
}

void fields(auto& io, plan::CustomShape& shape) {
  io("blocks", shape.blocks);
  io("threads", shape.threads);
  io("shared_bytes", shape.shared_bytes);
}

void fields(auto& io, plan::Launch& launch) {
  io("kernel", launch.kernel);
  io("blocks", launch.blocks);
  io("threads", launch.threads);
  io("cluster", launch.cluster);
  io("dynamic_shared_bytes", launch.dynamic_shared_bytes);
  io("starts_early", launch.starts_early);
  io("parameters", launch.parameters);
  io("tensor_maps", launch.tensor_maps);
  io("argument_bytes", launch.argument_bytes);
  io.added("custom", launch.custom);
  io("work", launch.work);
}

void fields(auto& io, plan::Plan& plan) {
  io("version", plan.version);
  io("symbols", plan.symbols);
  io("arguments", plan.arguments);
  io("results", plan.results);
  io("workspace_bytes", plan.workspace_bytes);
  io("launches", plan.launches);
}

void fields(auto& io, StoredBinary& binary) {
  io("entry", binary.entry);
  io("code_part", binary.code_part);
  io("portable_part", binary.portable_part);
}

void fields(auto& io, StoredPlan& stored) {
  io("plan", stored.plan);
  io("kernels", stored.kernels);
}

void fields(auto& io, Variant& variant) {
  io("guards", variant.guards);
  io("plan_part", variant.plan_part);
  io.added("any_size", variant.any_size);
  io.added("tuned", variant.tuned);
}

void fields(auto& io, Family::Argument& argument) {
  io("layout", argument.layout);
  io("by_value", argument.by_value);
}

void fields(auto& io, Family::Result& result) {
  io("aligned", result.aligned);
  io("in_place", result.in_place);
}

void fields(auto& io, Family& family) {
  io("arguments", family.arguments);
  io("results", family.results);
  io("any_layout", family.any_layout);
  io("symbols", family.symbols);
  io("guards", family.guards);
  io("variants", family.variants);
}

void fields(auto& io, TargetPart& entry) {
  io("target", entry.target);
  io("part", entry.part);
}

void fields(auto& io, StoredFunction::Tensor& tensor) {
  io("name", tensor.name);
  io("dtype", tensor.dtype);
  io("shape", tensor.shape);
}

void fields(auto& io, StoredFunction::Dimension& dimension) {
  io("name", dimension.name);
  io("min", dimension.min);
  io("max", dimension.max);
}

void fields(auto& io, StoredFunction::Requirement& requirement) {
  io("non_negative", requirement.non_negative);
  io("message", requirement.message);
}

void fields(auto& io, StoredFunction& function) {
  io("name", function.name);
  io("graph_digest", function.graph_digest);
  io("text_digest", function.text_digest);
  io("fast_math", function.fast_math);
  io("fuse", function.fuse);
  io("dimensions", function.dimensions);
  io("parameters", function.parameters);
  io("results", function.results);
  io("requirements", function.requirements);
  io("targets", function.targets);
}

void fields(auto& io, KernelParameter& parameter) {
  io("name", parameter.name);
  io("kind", parameter.kind);
  io("dtype", parameter.dtype);
  io("key_dtype", parameter.key_dtype);
  io("element_bytes", parameter.element_bytes);
  io("element_alignment", parameter.element_alignment);
  io("writable", parameter.writable);
  io("rank", parameter.rank);
  io("bytes", parameter.bytes);
  io("alignment", parameter.alignment);
}

void fields(auto& io, StoredImage::Variable& variable) {
  io("name", variable.name);
  io("symbol", variable.symbol);
}

void fields(auto& io, StoredImage& image) {
  io("source_digest", image.source_digest);
  io("binary", image.binary);
  io("parameters", image.parameters);
  io("variables", image.variables);
}

void fields(auto& io, StoredKernel& kernel) {
  io("name", kernel.name);
  io("targets", kernel.targets);
}

void fields(auto& io, Index& index) {
  io("targets", index.targets);
  io("functions", index.functions);
  io.added("kernels", index.kernels);
}

void fields(auto& io, Usage::Argument& argument) {
  io("shape", argument.shape);
  io("strides", argument.strides);
  io("aligned", argument.aligned);
  io("by_value", argument.by_value);
}

void fields(auto& io, detail::SourceFile& file) {
  io("name", file.name);
  io("text", file.text);
}

void fields(auto& io, custom::Source& source) {
  io("name", source.name);
  io("text", source.text);
  io("headers", source.headers);
  io("outside", source.outside);
  io("defines", source.defines);
  io("variables", source.variables);
  io("fast_math", source.fast_math);
  io("parameter_names", source.parameter_names);
  io("has_launch_bounds", source.has_launch_bounds);
  io("path", source.path);
}

void fields(auto& io, Usage& usage) {
  io("version", usage.version);
  io("target", usage.target);
  io("program", usage.program);
  io("fast_math", usage.fast_math);
  io("fuse", usage.fuse);
  io("arguments", usage.arguments);
  io("results", usage.results);
  io.added("kernel", usage.kernel);
}

}  // namespace kiln::bundle
