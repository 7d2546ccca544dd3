#include "challenge/page.hpp"

#include <fmt/compile.h>

#include "assets.hpp"
#include "challenge/cross_origin.hpp"
#include "challenge/passes.hpp"
#include "challenge/visitor.hpp"

namespace seawall::challenge {
namespace {

std::string widget_html(const http::RequestHead& request, std::string_view token, unsigned difficulty) {
  constexpr std::string_view for_link =
      "This check needs JavaScript and cookies. Allow them for this site, then reload the page.";
  constexpr std::string_view for_form =
      "Your form has not been sent. This check needs JavaScript and cookies. Allow them for this site, then "
      "go back and send the form again.";
  const bool link = request.is_get_or_head();
  return fmt::format(FMT_COMPILE(R"html(<div id="seawall" data-challenge="{}" data-difficulty="{}"
data-answer-path="{}" data-site="{}" data-origin="{}">
<progress aria-label="Progress of the check" value="0" hidden></progress>
<p role="status">{}</p>
<button type="button" hidden></button>
</div>
<script>(function () {{
"use strict";
{}
{}
}})();</script>)html"),
                     token, difficulty, kAnswerPath, fetch_site_of(request), origin_of(request),
                     link ? for_link : for_form, link ? kLinkScript : kFormScript, kSolveScript);
}

}  // namespace

std::string render_page(const http::RequestHead& request, std::string_view token, std::string_view reference,
                        const config::ChallengeSettings& settings) {
  static const config::PageTemplate built_in{kBuiltInPage};
  const config::PageTemplate& page = settings.page ? *settings.page : built_in;
  return page.render(widget_html(request, token, settings.difficulty), reference,
                     contact_html(settings.contact), shown_host(request.host()));
}

}  // namespace seawall::challenge
