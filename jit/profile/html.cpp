#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "embedded/profile.hpp"
#include "jit/profile/figures.hpp"

namespace kiln {
namespace profiling {
namespace {

constexpr std::size_t kColours = 8;

std::string table_html(const std::vector<KernelSummary>& kernels) {
  const auto rows = summary_table(kernels);
  std::string html;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const char* tag = i == 0 ? "th" : "td";
    html += i == 0 ? "<tr><th></th>"
                   : fmt::format(R"(<tr title="{}"><td><span class="badge {}">{}</span></td>)",
                                 tooltip_of(kernels[i - 1].typical),
                                 colour_of(kernels[i - 1].typical, kernels), i);
    for (const std::string& cell : rows[i]) {
      html += fmt::format("<{0}>{1}</{0}>", tag, escape_html(cell));
    }
    html += "</tr>\n";
  }
  return html;
}

// In one pass, so that nothing in a part is taken for a placeholder.
std::string fill_page(std::string_view page, const std::map<std::string_view, std::string>& parts) {
  std::string html;
  for (std::size_t open = page.find("{{"); open != page.npos; open = page.find("{{")) {
    const std::size_t close = page.find("}}", open);
    html += page.substr(0, open);
    html += parts.at(page.substr(open + 2, close - open - 2));
    page.remove_prefix(close + 2);
  }
  return html += page;
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("<>&\"'").find(c) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string short_label(std::string_view text, std::size_t length) {
  if (text.size() <= length) {
    return escape_html(text);
  }
  std::size_t kept = length - 1;
  while (kept > 0 && (text[kept] & 0xC0) == 0x80) {  // Not within a UTF-8 character.
    --kept;
  }
  return escape_html(text.substr(0, kept)) + "&#8230;";
}

std::string tooltip_of(const ProfiledLaunch& launch) {
  return escape_html(fmt::format("{}: {}\n{}; {}\n{}; {} blocks of {} threads; {} shared bytes",
                                 launch.function, launch.computes, launch.kernel, launch.schedule,
                                 time_text(launch.seconds), launch.blocks, launch.threads,
                                 launch.shared_bytes));
}

std::string colour_of(const ProfiledLaunch& launch, const std::vector<KernelSummary>& kernels) {
  for (std::size_t i = 0; i < std::min(kernels.size(), kColours); ++i) {
    if (identity_of(kernels[i].typical) == identity_of(launch)) {
      return fmt::format("colour{}", i);
    }
  }
  return "other";
}

}  // namespace profiling

std::string Profile::to_html() const {
  using namespace profiling;
  const std::vector<KernelSummary> kernels = summarise(*this);
  std::string notes;
  for (const std::string& note : summary_notes(*this)) {
    notes += fmt::format("<li>{}</li>\n", escape_html(note));
  }
  return fill_page(embedded::profile_report, {{"notes", notes},
                                              {"table", table_html(kernels)},
                                              {"graphs", fusion_graphs(*this, kernels)},
                                              {"timeline", timeline(*this, kernels)},
                                              {"rooflines", rooflines(kernels)}});
}

}  // namespace kiln
