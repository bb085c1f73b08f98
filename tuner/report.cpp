#include "tuner/report.h"

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace sylvite::tuner {
namespace {

std::string fixed(double value, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

}  // namespace

std::string format_ratio(double ratio) { return fixed(ratio, 2) + "x"; }

std::string format_time(std::optional<double> seconds) {
  return seconds ? fixed(*seconds * 1e6, *seconds < 1e-5 ? 2 : 1) : "-";
}

void print_table(const std::vector<Words>& rows) {
  std::vector<int> widths(rows.front().size());
  for (const Words& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
    }
  }
  for (const Words& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      std::cout << "  " << (i == 0 ? std::left : std::right) << std::setw(widths[i]) << row[i];
    }
    std::cout << '\n';
  }
}

void print_progress(Search& search, const Budget& budget) {
  const std::vector<Candidate*> timed = search.leaders(search.candidates.size());
  std::cout << "  " << fixed(budget.left(), 0) << " s left, " << search.candidates.size()
            << " built, " << timed.size() << " timed";
  if (const double current = search.find(search.incumbent)->seconds;
      current > 0 && !timed.empty()) {
    std::cout << ", best " << format_ratio(current / timed.front()->seconds) << ": "
              << search.label(timed.front()->settings);
  }
  std::cout << '\n';
}

}  // namespace sylvite::tuner
