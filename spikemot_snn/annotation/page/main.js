// Starts the page, and sends keys and clicks to their commands.

import { activeGroups, judge, perform, setClass, setMode, setShow } from "./commands.js";
import { drawCrops } from "./crops.js";
import { byId, drawPanels } from "./panels.js";
import { drawStage, watchStage } from "./stage.js";
import { busy, changes, goTo, load, placeKey, redraw, run, state } from "./state.js";
import { drawTimeline, watchTimeline } from "./timeline.js";

const KEY_NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc", " ": "Space" };

function onKey(event) {
  if (event.target.matches("input, select")) {
    if (event.key === "Escape" || event.key === "Enter") event.target.blur();
    if (event.key === "Enter" && event.target.id === "note") perform(() => judge("flagged"));
    return;
  }
  // A control reached with Tab keeps its own Enter and Space.
  if (event.altKey || (event.target.matches("button, a") && ["Enter", " "].includes(event.key))) return;
  const control = event.ctrlKey || event.metaKey;
  const plain = KEY_NAMES[event.key] ?? (event.key.length === 1 ? event.key.toUpperCase() : event.key);
  const name = `${control ? "Ctrl+" : ""}${event.shiftKey ? "Shift+" : ""}${plain}`;
  const digit = !control && state.project.classes[event.key - 1] && [[], "", () => setClass(event.key - 1)];
  const found = activeGroups().flatMap((group) => group.commands).find(([keys]) => keys.includes(name)) ?? digit;
  if (!found) return;
  event.preventDefault();
  const [, , command, mayRepeat] = found;
  // Repeats are dropped, not queued, so that the work stops when the key is let go.
  if (!event.repeat || (mayRepeat && !busy())) perform(command, event);
}

function watchControls() {
  document.addEventListener("keydown", onKey);
  // A click must not move the focus to a button, or the next Enter would press it again.
  document.addEventListener("mousedown", (event) => {
    if (!event.target.closest("button, a")) return;
    event.preventDefault();
    document.activeElement.blur();
  });
  for (const [id, command] of [["modes", setMode], ["views", setShow]]) {
    for (const choice of byId(id).children) choice.onclick = () => perform(() => command(choice.value));
  }
  byId("accept").onclick = () => perform(() => judge("accepted"));
  byId("flag").onclick = () => perform(() => judge("flagged"));
  byId("exposure").onchange = ({ target }) => {
    state.exposure = Number(target.value);
    target.blur();
    perform(() => goTo());
  };
  byId("frame").onchange = ({ target }) => {
    const frame = Math.round(target.valueAsNumber) - 1;
    perform(() => goTo(Number.isNaN(frame) ? state.view.frame : frame));
  };
  addEventListener("resize", redraw);
  addEventListener("beforeunload", (event) => state.saving === "saving" && event.preventDefault());
}

changes.addEventListener("change", () => {
  if (!state.project) return byId("prompt").replaceChildren(state.notice);
  drawPanels();
  drawStage();
  drawCrops();
  drawTimeline();
});

run(async () => {
  await load();
  const { name, hasCamera } = state.project;
  document.title = `${name} · spikemot annotate`;
  byId("name").textContent = name;
  byId("views").hidden = !hasCamera;
  const { frame = state.proposed[0]?.[0] ?? 0, track = null, ...settings } = JSON.parse(localStorage.getItem(placeKey())) ?? {};
  Object.assign(state, { show: "both" }, settings, hasCamera ? {} : { show: "events" });
  watchControls();
  watchStage();
  watchTimeline();
  await goTo(frame, track);
});
