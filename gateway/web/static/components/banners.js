// Banners for a lost connection and for unhandled errors.

import { fill, h } from "../core/dom.js";
import { connection } from "../core/gateway.js";

export function connectionBanner() {
  const banner = h("div.banner", { role: "status" });
  connection.addEventListener("change", () => {
    const advice = "What you see may be out of date. What you send will go when it is back.";
    const isCutOff = connection.state === "reconnecting";
    fill(banner, isCutOff && [h("strong", "Reconnecting to the daemon…"), " ", advice]);
  });
  return banner;
}

/** The element that shows the latest unhandled error. */
export const problems = h("div.problems", { role: "alert" });

function report(error) {
  const dismiss = h("button", { type: "button", onclick: () => fill(problems) }, "Dismiss");
  fill(problems, h("span", error.message), dismiss);
}

addEventListener("error", ({ error }) => error && report(error));
addEventListener("unhandledrejection", ({ reason }) => report(reason));
