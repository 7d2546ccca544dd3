#include <fmt/core.h>

#include "admin/calls/fields.hpp"
#include "admin/learning/descriptions.hpp"

namespace seawall::admin {
namespace {

using learning::Learner;
using learning::Signature;

// A service's token is not told of the other services. Nothing if the signature is for none of the
// selection's.
std::optional<v1::Signature> shown_to(const Selection& selection, Signature signature) {
  const auto is_other = [&](const std::string& name) { return !selection.has(name); };
  if (std::ranges::all_of(signature.services, is_other)) return std::nullopt;
  if (selection.is_limited()) std::erase_if(signature.services, is_other);
  return describe(signature);
}

// Half of the room is left for the operator.
void check_room_for_token(const Selection& selection, std::span<const Signature> all) {
  constexpr std::ptrdiff_t most = 4;
  const auto is_own = [&](const Signature& one) {
    return one.is_kept && selection.has(one.services.front());
  };
  if (std::ranges::count_if(all, is_own) >= most)
    throw api::conflict(fmt::format("a service's token can keep {} signatures at most", most));
  if (std::ranges::count_if(all, &Signature::is_kept) >= std::ptrdiff_t{learning::Signatures::kMostKept / 2})
    throw api::conflict("the node has no room for more of its customers' signatures");
}

v1::SignatureReply change_signature(const Call& call, const v1::SignatureRequest& request, bool keeps) {
  const Selection selection{call, ""};
  const std::string comment = read_comment(request.comment());
  const Signature changed = call.node.learning.with([&](Learner& learner) {
    learning::Signatures& signatures = learner.signatures();
    const auto found = std::ranges::find(signatures.all(), request.id(), &Signature::id);
    if (found == signatures.all().end() || !shown_to(selection, *found))
      throw RequestError("id", fmt::format("there is no signature {}; it may have expired", request.id()));
    if (!std::ranges::all_of(found->services, [&](const std::string& name) { return selection.has(name); }))
      throw api::conflict(
          "the signature is for other services too, so only the node's operator can change it");
    if (keeps && selection.is_limited() && !found->is_kept) check_room_for_token(selection, signatures.all());
    if (keeps && !signatures.keep(found->id)) {
      throw api::conflict(
          fmt::format("{} signatures are kept already; discard one, or write it into the config",
                      learning::Signatures::kMostKept));
    }
    Signature signature = *found;
    if (!keeps) signatures.discard(signature.id, call.now);
    return signature;
  });

  v1::SignatureReply reply;
  *reply.mutable_signature() = describe(changed);
  call.node.store.announce(
      signature_event(keeps ? "signature_keep" : "signature_discard", changed, call.actor, comment, call.now),
      call.now);
  try {
    if (changed.is_kept) call.node.learning.save();
  } catch (const Error& error) {
    reply.add_warnings(
        printable(fmt::format("this could not be stored yet, so a restart may undo it: {}", error.what())));
  }
  return reply;
}

}  // namespace

v1::SignaturesReply list_signatures(const Call& call, const v1::SignaturesRequest& request) {
  const Selection selection{call, request.service()};
  v1::SignaturesReply reply;
  call.node.learning.with([&](Learner& learner) {
    for (const Signature& signature : learner.signatures().all()) {
      if (auto shown = shown_to(selection, signature)) *reply.add_signatures() = std::move(*shown);
    }
  });
  return reply;
}

v1::SignatureReply keep_signature(const Call& call, const v1::SignatureRequest& request) {
  return change_signature(call, request, true);
}

v1::SignatureReply discard_signature(const Call& call, const v1::SignatureRequest& request) {
  return change_signature(call, request, false);
}

}  // namespace seawall::admin
