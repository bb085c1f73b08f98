// Against the machine's limits. The Python benchmarks compare with PyTorch and NumPy.
#include <array>
#include <complex>

#include "benchmarks/contest.h"
#include "benchmarks/limits.h"
#include "benchmarks/sweep.h"
#include "tests/cases/patches/case.h"

namespace sylvite::benchmarks {
namespace {

using cases::PatchForm;
using cases::PatchSpec;

constexpr Window same_3x3{.size = 3, .padding = 1};
constexpr Window halving_3x3{.size = 3, .stride = 2, .padding = 1};

constexpr std::array<PatchSpec, 14> shapes = {{
    {{1, 64, 56, 56}, same_3x3},
    {{1, 256, 14, 14}, same_3x3},
    {{1, 512, 7, 7}, same_3x3},
    {{1, 64, 56, 56}, halving_3x3},
    {{1, 256, 14, 14}, halving_3x3},
    {{1, 3, 224, 224}, same_3x3},
    {{1, 3, 224, 224}, {.size = 7, .stride = 2, .padding = 3}},
    {{1, 3, 224, 224}, {.size = 16, .stride = 16}},
    {{1, 32, 64, 64}, {.size = 3, .dilation = 2, .padding = 2}},
    {{1, 1, 1, 262'144}, {.size = {1, 1024}, .stride = {1, 256}}},
    {{1, 32, 512, 512}, same_3x3},
    {.image = {1, 64, 56, 56}, .window = same_3x3, .type = type_of<uint8_t>},
    {.image = {1, 3, 224, 224},
     .window = {.size = 8, .stride = 4},
     .type = type_of<uint8_t>,
     .reduce = Reduce::mean},
    {.image = {1, 16, 56, 56}, .window = halving_3x3, .type = type_of<std::complex<double>>},
}};

std::string name(const PatchSpec& spec) {
  const auto [n, c, h, w] = spec.image;
  const Window& window = spec.window;
  return to_string(spec.type) + "_" + cases::shape_name({n, c, h, w}) + "_k" +
         std::to_string(window.size.x) + "_s" + std::to_string(window.stride.x);
}

const Contests registration([] {
  const auto add = [](PatchForm form, const std::string& gather, const std::string& scatter) {
    for (PatchSpec spec : shapes) {
      spec.form = form;
      const auto bytes = static_cast<size_t>(cases::patch_bytes(spec));
      contest(gather, name(spec), case_of<cases::UnfoldCase>(spec), {copy_limit(bytes)});
      contest(scatter, name(spec), case_of<cases::FoldCase>(spec), {read_limit(bytes)});
    }
  };
  // The row form of unwrap has the bytes, and the code, of the first.
  add(PatchForm::nchw, "unfold", "fold");
  add(PatchForm::nhwc, "unfold_nhwc", "fold_nhwc");
  add(PatchForm::columns, "unwrap", "wrap");

  // Windows that reach across the image, at the stride that would split it into phases.
  constexpr PatchSpec dilated{{1, 4, 256, 256},
                              {.size = 3, .stride = 2, .dilation = 86, .padding = 86}};
  contest("unfold_dilated", name(dilated), case_of<cases::UnfoldCase>(dilated),
          {copy_limit(cases::patch_bytes(dilated))});
  constexpr PatchSpec few{{1, 1, 1, 2'000'014}, {.size = {1, 2'000'000}, .stride = 2}};
  contest("fold_few_windows", name(few), case_of<cases::FoldCase>(few),
          {read_limit(cases::patch_bytes(few))});

  constexpr PatchSpec tiny{{1, 1, 4, 4}, {.size = 3}};
  tiny_call("unfold_" + name(tiny), case_of<cases::UnfoldCase>(tiny));
});

/// `form` is for shapes that name no other layout.
template <class SomeCase, PatchForm form>
Field swept(const Sizes& s) {
  const PatchSpec spec{.image = {s["images"], s["channels"], s["height"], s["width"]},
                       .window = s.window(),
                       .form = s.is("layout", "NHWC") ? PatchForm::nhwc : form,
                       .placement = s.placement()};
  const int64_t bytes = cases::patch_bytes(spec);
  return {case_of<SomeCase>(spec),
          {std::same_as<SomeCase, cases::FoldCase> ? read_limit(bytes) : copy_limit(bytes)}};
}

const Swept swept_unfold("unfold", swept<cases::UnfoldCase, PatchForm::nchw>);
const Swept swept_fold("fold", swept<cases::FoldCase, PatchForm::nchw>);
const Swept swept_unwrap("unwrap", swept<cases::UnfoldCase, PatchForm::columns>);
const Swept swept_wrap("wrap", swept<cases::FoldCase, PatchForm::columns>);

}  // namespace
}  // namespace sylvite::benchmarks
