// The parts that a session's Messages and Output pages share.

import { currentRoute, href } from "../core/routes.js";
import { empty, page, tabs } from "./widgets.js";

export function sessionTabs(id) {
  const isOutput = currentRoute().params.tab === "output";
  return tabs([
    { label: "Messages", to: href("sessions", id), isCurrent: !isOutput },
    { label: "Output", to: href("sessions", id, { tab: "output" }), isCurrent: isOutput },
  ]);
}

export function noSuchSession() {
  const heading = { title: "Session", section: "sessions" };
  return page(heading, empty("sessions", "There is no such session", "It may have been deleted."));
}
