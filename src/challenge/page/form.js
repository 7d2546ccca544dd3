// What follows the check on a page that a form was posted to. A reload sends the form again as a same-origin
// request with all of the site's cookies, so it is offered only if the form was that already.

function onSolved() {
  if (isSameOrigin()) return stop("The check is done, but your form has not been sent yet.", "Send it now", resend);
  stop("The check is done, but your form has not been sent, because it may have come from another site. " +
    "Go back and send it again from there.");
}

function onStuck(message) {
  message = "Your form has not been sent. " + message;
  if (isSameOrigin()) return stop(message + " Then try again.", "Try again", resend);
  stop(message + " Then go back and send the form again.");
}

// A form cannot be taken along, so the link opens the site's first page.
var onNewTab = null;

// Over plain http browsers send no Sec-Fetch-Site. An Origin that is absent or "null" shows nothing.
function isSameOrigin() {
  var site = box.dataset.site, origin = box.dataset.origin;
  return site ? site === "same-origin" : origin !== "null" && origin === location.origin;
}

// Firefox sends the first Referer again, and Chromium this page's URL. That is cut down to the origin, since
// with no Referer at all Chromium sends "Origin: null".
function resend() {
  var postedToItself = document.referrer === location.href.split("#")[0];
  setReferrerPolicy(box.dataset.origin === "null" ? "no-referrer" : postedToItself ? "same-origin" : "strict-origin");
  location.reload();
}
