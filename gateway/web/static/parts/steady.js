// A button that changes something takes no press just after it has appeared or moved. So neither a
// double tap nor a list that shifts under the finger can hit what the person did not aim at.

const STEADY_MS = 600;
const SLACK_PIXELS = 4;

const places = new WeakMap();
const timers = new WeakMap();

export const isUnsteady = (button) => button.ariaDisabled === "true";

/** Notes where each such button is, and returns those that were somewhere else. */
function moved() {
  return [...document.querySelectorAll("button.changing")].filter((button) => {
    const [before, now] = [places.get(button), button.getBoundingClientRect()];
    places.set(button, now);
    return !before || Math.hypot(now.x - before.x, now.y - before.y) > SLACK_PIXELS;
  });
}

export function holdBack(button) {
  button.ariaDisabled = "true";
  clearTimeout(timers.get(button));
  const release = () => (button.ariaDisabled = null);
  timers.set(button, setTimeout(release, STEADY_MS));
}

new MutationObserver(() => moved().forEach(holdBack)).observe(document.body, {
  subtree: true,
  childList: true,
  characterData: true,
  attributeFilter: ["class", "hidden", "open"],
});

// What the person moves is no surprise to them.
addEventListener("scroll", moved, { capture: true });
addEventListener("resize", moved);
