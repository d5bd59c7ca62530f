// The figures of the HTML report, as inline SVG that report.html styles.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "jit/profile/summary.hpp"

namespace kiln::profiling {

/// Safe as an element's text or an attribute's value.
std::string escape_html(std::string_view text);

/// Escaped, and cut to about `length` characters.
std::string short_label(std::string_view text, std::size_t length);

/// What is shown while the pointer is over a launch.
std::string tooltip_of(const ProfiledLaunch& launch);

/// The style class that gives a kernel one colour in every figure.
std::string colour_of(const ProfiledLaunch& launch, const std::vector<KernelSummary>& kernels);

std::string fusion_graphs(const Profile& profile, const std::vector<KernelSummary>& kernels);
std::string timeline(const Profile& profile, const std::vector<KernelSummary>& kernels);
std::string rooflines(const std::vector<KernelSummary>& kernels);

}  // namespace kiln::profiling
