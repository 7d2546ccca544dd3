#include "app/ctl/output.hpp"
#include "base/text.hpp"

namespace seawall::ctl {
namespace {

// A rule takes several lines.
std::string render_signature(const v1::Signature& one) {
  const std::string services =
      one.services_size() > 3 ? counted(one.services_size(), "service") : joined(one.services(), ", ");
  std::string text = line("{}: {} at {}, {}", one.id(), one.flood(), services,
                          one.has_expires() ? "until " + api::format_time(one.expires()) : "kept");
  text += line("  matches {:.1f}% of the flood and {:.2f}% of calm traffic; {} so far",
               100 * one.flood_share(), 100 * one.calm_share(), grouped(one.matches()));
  for (std::string_view rest = one.match(); !rest.empty();) text += line("    {}", take_item(rest, '\n'));
  return text;
}

std::string render_signatures(const v1::SignaturesReply& reply) {
  std::vector<std::string> parts;
  for (const v1::Signature& one : reply.signatures()) parts.push_back(render_signature(one));
  return parts.empty() ? "no signatures\n" : sections(parts);
}

Exit signature(const Invocation& invocation) {
  const std::string action = invocation.text("action");
  const bool has_id = invocation.has("id");
  if ((action.empty() || action == "list") && !has_id)
    return calling(&Admin::ListSignatures, render_signatures)(invocation);
  if ((action != "keep" && action != "discard") || !has_id)
    throw Failure(Exit::usage, R"(write "keep N", "discard N" or "list")");
  const auto render = [&](const v1::SignatureReply& reply) {
    return line("{} signature {}", action == "keep" ? "keeping" : "discarded", reply.signature().id());
  };
  return calling(action == "keep" ? &Admin::KeepSignature : &Admin::DiscardSignature, render)(invocation);
}

}  // namespace

std::vector<Command> signature_commands() {
  return {{"signature",
           "Show the signatures that were learnt of floods, and keep or discard one",
           {"signature list", "signature keep 3", "signature discard 3 --comment 'our new app'"},
           {{"action", "ACTION", "keep, discard, or by default list"},
            {"id", "N", "The signature's number"},
            kServiceOption,
            kCommentOption},
           signature}};
}

}  // namespace seawall::ctl
