#include "tuner/plan.h"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "tuner/trial_client.h"

namespace sylvite::tuner {
namespace {

/// Under 64 MiB, with a margin for the state files and the last candidates of each job.
constexpr uintmax_t bundle_bytes = uintmax_t{56} << 20;

bool is_named(const Variant& variant, const std::string& name) {
  return name == "all" || name == variant.family || name == variant.kernel ||
         name == variant.kernel + "/" + variant.shape_class;
}

template <class Field>
std::string list_of(const std::vector<Variant>& variants, Field field) {
  std::set<std::string> names;
  for (const Variant& variant : variants) {
    names.insert(std::invoke(field, variant));
  }
  return join({names.begin(), names.end()}, ", ");
}

void check_names(const Words& names, const std::vector<Variant>& variants) {
  for (const std::string& name : names) {
    if (std::ranges::any_of(variants, [&](const Variant& v) { return is_named(v, name); })) {
      continue;
    }
    std::vector<Variant> classes = variants;
    std::erase_if(classes, [&](const Variant& v) { return !name.starts_with(v.kernel + "/"); });
    throw std::runtime_error(
        "there is no \"" + name + "\" for " + list_of(variants, &Variant::target) + ".\n" +
        (classes.empty() ? "Operators: " + list_of(variants, &Variant::family) +
                               "\nKernels: " + list_of(variants, &Variant::kernel)
                         : "Classes: " + list_of(classes, &Variant::shape_class)));
  }
}

bool is_chosen(const Variant& variant, const Options& options) {
  return std::ranges::any_of(options.kernels,
                             [&](const std::string& name) { return is_named(variant, name); });
}

/// Finds a fault in the file now, rather than after the search.
void check_out_file(const Path& path) {
  if (is_other(status(path))) {
    throw std::runtime_error(path.string() + " is a device or a pipe but must be a tuning file");
  }
  if (exists(path) && read_file(path).find('\0') != std::string::npos) {
    throw std::runtime_error(path.string() + " has NUL bytes but must be UTF-8 text");
  }
  if (access(follow_links(path).parent_path().c_str(), W_OK) != 0) {
    throw std::runtime_error("cannot write in " + path.parent_path().string());
  }
  if (exists(path) && access(path.c_str(), W_OK) != 0) {
    throw std::runtime_error(path.string() + " is read-only");
  }
}

/// The tuner replaces and removes these, so it must be the one that made them.
void check_new_bundle(const Path& folder) {
  for (const char* name : {"work", "objects", "errors.log", "sylvite_tuner", "sylvite_trial"}) {
    if (exists(symlink_status(folder / name))) {
      throw std::runtime_error((folder / name).string() +
                               " would be replaced, but is no part of a bundle: choose another "
                               "folder for --bundle");
    }
  }
}

/// A bundle has its own copy of the tuning file, which travels with it.
Path choose_out_file(const Options& options, const Table& table, const Path& folder,
                     const std::string& target) {
  Path name = target + ".txt";
  Path out = options.out.empty() ? table.tuned_folder / name : options.out;
  if (options.bundle.empty() || (!options.out.empty() && options.step != Step::build)) {
    return out;
  }
  if (!exists(folder / name) && exists(out)) {
    replace_file(folder / name, read_file(out));
  }
  return name;
}

}  // namespace

Path open_folder(const Options& options) {
  const Path folder = options.bundle.empty() ? options.table.parent_path() : options.bundle;
  if (!options.bundle.empty() && !is_directory(folder / "searches")) {
    check_new_bundle(folder);
  }
  for (const char* part : {"searches", "objects"}) {
    create_directories(folder / part);
  }
  lock_folder(folder);
  replace_file(folder / "errors.log", "");
  return folder;
}

void fill_bundle(const Path& folder, const Table& table) {
  for (const char* name : {"sylvite_tuner", "sylvite_trial"}) {
    const Path program = Path(table.programs) / name;
    replace_file(folder / name, read_file(program));
    permissions(folder / name, status(program).permissions());
  }
}

uintmax_t room_in_bundle(const Path& folder) {
  uintmax_t room = bundle_bytes;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    room -= entry.is_regular_file() ? std::min(room, entry.file_size()) : 0;
  }
  return room;
}

std::vector<Search> plan_searches(const Options& options, const Table& table, const Path& folder) {
  const std::string target = options.target.empty() ? native_target(folder) : options.target;
  std::vector<Variant> variants = table.variants;
  std::erase_if(variants, [&](const Variant& variant) { return variant.target != target; });
  if (variants.empty()) {
    throw std::runtime_error("--target is \"" + target + "\" but this build has only: " +
                             list_of(table.variants, &Variant::target));
  }
  check_names(options.kernels, variants);
  const Path out = choose_out_file(options, table, folder, target);
  check_out_file(folder / out);
  read_tuning_file(table.reader, folder / out, target);

  std::vector<Search> searches;
  for (const Variant& variant : variants) {
    if (is_chosen(variant, options)) {
      Search& search = searches.emplace_back();
      search.variant = variant;
      search.shapes = options.shapes;
      search.threads = options.threads;
      search.is_cold = options.is_cold;
      search.resume(folder);
      search.out = out;
    }
  }
  std::ranges::sort(searches, {}, [](const Search& search) {
    return std::pair(search.seconds_spent, search.variant.name());
  });
  return searches;
}

std::vector<Search> built_searches(const Options& options, const Path& folder) {
  std::vector<Search> searches = load_searches(folder);
  std::erase_if(searches, [&](const Search& search) {
    return (!options.target.empty() && search.variant.target != options.target) ||
           (!options.shapes.empty() && search.shapes != options.shapes);
  });
  if (searches.empty()) {
    throw std::runtime_error("nothing of this kind has been built in " + folder.string());
  }
  std::vector<Variant> variants;
  for (Search& search : searches) {
    variants.push_back(search.variant);
    search.out = options.out.empty() ? search.out : options.out.string();
  }
  check_names(options.kernels, variants);
  std::erase_if(searches, [&](const Search& s) { return !is_chosen(s.variant, options); });
  for (const Search& search : searches) {
    const std::string& target = search.variant.target;
    check_out_file(folder / search.out);
    if (!resembles_tuning_file(folder / search.out, target)) {
      throw std::runtime_error((folder / search.out).string() +
                               R"( must be a tuning file, with a line "version 1" or "target )" +
                               target + "\"");
    }
  }
  // Those with the most candidates still to time come first.
  std::ranges::sort(searches, {}, [](const Search& search) {
    const auto is_waiting = [](const Candidate& c) { return c.is_running() && c.seconds == 0; };
    return std::pair(-std::ranges::count_if(search.candidates, is_waiting), search.variant.name());
  });
  return searches;
}

}  // namespace sylvite::tuner
