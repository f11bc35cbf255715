// Guards against accidental clicks. A button that writes is disabled briefly after it appears or
// moves, so that neither a double tap nor a shifting list can trigger the wrong action.

const DISABLED_MS = 600;
const TOLERANCE_PIXELS = 4;

const positions = new WeakMap();
const timers = new WeakMap();

export const isDisabled = (button) => button.ariaDisabled === "true";

/** Record the position of each write button, and return the buttons that are new or have moved. */
function moved() {
  return [...document.querySelectorAll("button.write")].filter((button) => {
    const [before, now] = [positions.get(button), button.getBoundingClientRect()];
    positions.set(button, now);
    return !before || Math.hypot(now.x - before.x, now.y - before.y) > TOLERANCE_PIXELS;
  });
}

export function disableBriefly(button) {
  button.ariaDisabled = "true";
  clearTimeout(timers.get(button));
  const release = () => (button.ariaDisabled = null);
  timers.set(button, setTimeout(release, DISABLED_MS));
}

new MutationObserver(() => moved().forEach(disableBriefly)).observe(document.body, {
  subtree: true,
  childList: true,
  characterData: true,
  attributeFilter: ["class", "hidden", "open"],
});

// Movement that the user causes only updates the positions, and disables nothing.
addEventListener("scroll", moved, { capture: true });
addEventListener("resize", moved);
