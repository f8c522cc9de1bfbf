// The text around the picture. Whatever a person typed, or a file is called, goes in as text nodes only.

import { activeGroups, choose, perform, setClass } from "./commands.js";
import { chosen, colour, followed, goTo, lastFrame, orderedTracks, ownLabel, seconds, state, trackName } from "./state.js";

export const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (command, properties, ...children) =>
  element("button", { ...properties, onclick: (event) => perform(command, event) }, ...children);
const key = (name) => element("kbd", {}, name);
const plural = (count, one, many) => `${count} ${count === 1 ? one : many}`;

// Rebuilds a part only when what it shows has changed, which keeps a step quick among thousands of tracks.
const lastShown = new Map();
function fill(id, inputs, build) {
  const signature = JSON.stringify(inputs);
  if (lastShown.get(id) === signature) return;
  lastShown.set(id, signature);
  byId(id).replaceChildren(...build());
}

function keyList() {
  const mouse = "Drag to draw a box, or to move or resize the highlighted one. Shift+drag always draws. " +
    "The wheel zooms, and the right button pans.";
  const rows = activeGroups().flatMap(({ title, commands }) => [
    element("h3", {}, title),
    ...commands.map(([keys, text, command]) => button(command, { tabIndex: -1 }, element("span", {}, text), key(keys[0]))),
  ]);
  return [...rows, element("h3", {}, "Mouse"), element("p", {}, mouse)];
}

function prompt() {
  const name = followed() && trackName(state.track);
  if (state.notice) return [state.notice];
  if (state.joining) return [`Click the track to join to ${name}: its box, its bar or its row. `, key("Esc"), " cancels."];
  if (state.mode === "review") {
    if (!state.tracks.size) return ["There is no track to review yet."];
    if (orderedTracks().every((track) => track.verdict)) return ["Every track has been reviewed."];
    return name ? [key("P"), ` plays ${name}, `, key("Enter"), " accepts it and ", key("F"), " flags it."] : ["Choose a track."];
  }
  if (!name && chosen()) return [key("Enter"), " starts a track on the yellow box. ", key("Shift+Enter"), " confirms its whole chain, ", key("D"), " dismisses it."];
  if (!name) return ["Drag to draw a new track. ", key("N"), " finds the next object, and ", key("S"), " marks the frame as done."];
  if (!chosen() && ownLabel()) return [`This is ${name}. Drag to adjust it; `, key("Enter"), " moves on, ", key("N"), " finds the next object."];
  const lead = chosen()?.chain === null ? `No proposal fits ${name}. Drag the copied box onto it, or ` : `Is this ${name}? `;
  return [lead, key("Enter"), " confirms, ", key("A"), " picks another, ", key("S"), " skips."];
}

const FINDINGS = { small: "Under 0.2% of the image", jump: "Jumps", twice: "Identity used twice", gap: "Short gap" };

function findingRow({ kind, first, last }) {
  const frames = first === last ? `frame ${first + 1}` : `${first + 1}–${last + 1}`;
  return button(() => goTo(first), {}, element("span", {}, FINDINGS[kind]), element("small", {}, frames));
}

function trackRow(track) {
  const swatch = element("i", {});
  swatch.style.background = colour(track.id);
  const status = track.verdict || (track.findings.length ? `${track.findings.length} to check` : "");
  const within = () => state.view.frame >= track.runs[0][0] && state.view.frame <= track.runs.at(-1)[1];
  // While labelling, a track that has ended is picked to resume it here, so the frame stays.
  const stays = () => within() || (state.mode === "label" && state.track !== track.id && state.view.frame > track.runs[0][0]);
  return button(
    () => choose(track.id, stays() ? state.view.frame : track.runs[0][0]),
    { value: track.id },
    swatch,
    trackName(track.id),
    element("small", {}, plural(track.boxes, "box", "boxes")),
    element("span", { className: track.verdict || "doubtful" }, status),
  );
}

// Rows are kept with the summary that they show, so that an edit rebuilds only its own.
const rows = new WeakMap();
function showTracks() {
  const list = byId("tracks");
  if (lastShown.get("tracks") !== state.revision) {
    lastShown.set("tracks", state.revision);
    const wanted = orderedTracks().map((track) => rows.get(track) ?? rows.set(track, trackRow(track)).get(track));
    const kept = new Set(wanted);
    for (const row of [...list.children]) if (!kept.has(row)) row.remove();
    let next = list.firstChild;
    for (const row of wanted) {
      if (row === next) next = next.nextSibling;
      else list.insertBefore(row, next);
    }
    const count = (verdict) => [...state.tracks.values()].filter((track) => track.verdict === verdict).length;
    byId("tally").textContent = `${count("accepted")} of ${state.tracks.size} accepted, ${count("flagged")} flagged`;
  }
  const [old, current] = [list.querySelector("[aria-pressed=true]"), followed() && rows.get(followed())];
  if (old === current) return;
  if (old) old.ariaPressed = "false";
  if (current) Object.assign(current, { ariaPressed: "true" }).scrollIntoView({ block: "nearest" });
}

export function drawPanels() {
  const track = followed();
  document.body.dataset.mode = state.mode;
  for (const choice of byId("modes").children) choice.ariaPressed = String(choice.value === state.mode);
  for (const choice of byId("views").children) choice.ariaPressed = String(choice.value === state.show);
  byId("exposure").value = state.exposure;
  byId("saved").textContent = state.saving === "failed" ? "The last edit was NOT saved" : `Saved in ${state.project.folder.split(/[\\/]/).at(-1)}`;
  byId("saved").title = state.project.folder;
  byId("saved").className = state.saving;
  byId("prompt").replaceChildren(...prompt());
  byId("prompt").className = state.notice || state.joining ? "notice" : "";
  if (document.activeElement !== byId("frame")) byId("frame").value = state.view.frame + 1;
  const { frame } = state.view;
  byId("time").textContent = `of ${lastFrame() + 1}  ·  ${seconds(frame).toFixed(2)} s  ·  t = ${state.project.times[frame]} µs`;
  byId("followed").textContent = track ? `Following ${trackName(track.id)}` : "New track";
  byId("remark").className = track?.verdict ?? "";
  byId("remark").textContent = track?.verdict
    ? `${track.verdict === "flagged" ? "Flagged" : "Accepted"}${track.reviewer && ` by ${track.reviewer}`}${track.note && `: ${track.note}`}`
    : "";

  const current = track?.class_number ?? state.newClass ?? chosen()?.class_number ?? 0;
  fill("keys", state.mode, keyList);
  fill("classes", current, () =>
    state.project.classes.map((name, n) => button(() => setClass(n), { ariaPressed: String(n === current) }, key(n + 1), ` ${name}`)));
  fill("findings", track?.findings ?? [], () => (track?.findings ?? []).slice(0, 100).map(findingRow));
  byId("left").textContent = `proposals left (${plural(state.openChains, "chain", "chains")})`;
  showTracks();
}
