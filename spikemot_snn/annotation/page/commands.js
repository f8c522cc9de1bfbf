// Everything that a key does. The list of keys on the page is built from the same table.

import { ask, chosen, edit, followed, goTo, lastFrame, orderedTracks, ownLabel, run, state, trackName } from "./state.js";

const newClass = () => state.newClass ?? chosen()?.class_number ?? 0;
const step = (frames) => goTo(state.view.frame + frames);

async function editAndGo(action, details, advance = 0) {
  const { frame, track } = await edit(action, details);
  await goTo(frame + advance, track);
}

export const putBox = (box, serial) => editAndGo("put", { box, serial, class_number: newClass() });

async function confirm({ repeat }) {
  const choice = chosen();
  if (!choice) {
    if (ownLabel()) return repeat || step(1);
    throw new Error("there is nothing to confirm here; drag to draw a box");
  }
  // A held key runs along one chain. It must not cross to a neighbour, nor copy the last box on for ever.
  if (repeat && !choice.linked) return;
  await editAndGo("put", { box: choice.box, class_number: newClass() }, 1);
}

function chosenChain() {
  const chain = chosen()?.chain ?? null;
  if (chain === null) throw new Error("highlight a proposal first");
  return chain;
}

const confirmChain = () => editAndGo("confirm_chain", { chain: chosenChain(), class_number: newClass() });

async function dismiss() {
  const chain = chosenChain();
  await edit("dismiss", { chain });
  if (followed() || !state.openChains) await goTo();
  else await goToOpen(state.view.frame, chain);
}

function pickAnother() {
  const count = state.view.choices.length;
  if (!count) throw new Error("this frame has no proposals; drag to draw a box");
  state.choice = ((state.choice ?? -1) + 1) % count;
}

async function goToOpen(frame, after) {
  const { found } = await ask(`frames/${frame}/next-open?chain=${after}`);
  await goTo(found?.[0], null);
  if (!found) throw new Error("no proposal is left; drag to draw any object that has no box");
  state.choice = state.view.choices.findIndex((choice) => choice.chain === found[1]);
}

// Following a track leaves behind the objects that appeared meanwhile, so the search starts where the track did.
const nextObject = () =>
  followed() ? goToOpen(followed().runs[0][0], -1) : goToOpen(state.view.frame, chosen()?.chain ?? -1);

let resuming = null;

async function resume() {
  if (resuming?.view !== state.view) {
    const box = chosen()?.chain == null ? [] : chosen().box;
    const lost = await ask(`frames/${state.view.frame}/lost?${box.map((side) => `box=${side}`).join("&")}`);
    if (!lost.length) throw new Error("no track is missing from this frame");
    resuming = { lost, box, turn: 0 };
  }
  await goTo(state.view.frame, resuming.lost[resuming.turn++ % resuming.lost.length]);
  const kept = state.view.choices.findIndex((choice) => String(choice.box) === String(resuming.box));
  if (kept >= 0) state.choice = kept;
  resuming.view = state.view;
  state.notice = `Resuming ${trackName(state.track)}. Enter confirms; R tries another lost track.`;
}

function startJoining() {
  if (!followed()) throw new Error("choose a track first");
  state.joining = !state.joining;
}

// A click on a track, wherever it is shown.
export async function choose(track, frame) {
  if (!state.joining) return goTo(frame, track);
  state.joining = false;
  await editAndGo("join", { other: track });
}

export async function setClass(number) {
  if (followed()) await editAndGo("classify", { class_number: number });
  else state.newClass = number;
}

async function takeBack(action) {
  const result = await edit(action);
  await goTo(result.frame, state.tracks.has(result.track) ? result.track : null);
}

function moveInList(by) {
  const tracks = orderedTracks();
  const index = tracks.indexOf(followed());
  const next = tracks.at(index < 0 ? Math.min(by, 0) : (index + by) % tracks.length);
  return next && goTo(next.runs[0][0], next.id);
}

function nextToReview() {
  const tracks = orderedTracks();
  const next = [...tracks.slice(tracks.indexOf(followed()) + 1), ...tracks].find((track) => !track.verdict);
  return next ? goTo(next.findings[0]?.first ?? next.runs[0][0], next.id) : goTo();
}

export async function judge(verdict) {
  const [reviewer, note] = ["reviewer", "note"].map((id) => document.getElementById(id));
  await edit("judge", { verdict, reviewer: reviewer.value, note: note.value });
  note.value = "";
  await nextToReview();
}

export const askNote = () => document.getElementById("note").focus();

function nextFinding() {
  const frames = (followed()?.findings ?? []).map((finding) => finding.first).sort((a, b) => a - b);
  if (!frames.length) throw new Error("nothing was pointed out in this track");
  return goTo(frames.find((frame) => frame > state.view.frame) ?? frames[0]);
}

export function setMode(mode) {
  state.mode = mode;
  return mode === "review" && (!followed() || followed().verdict) ? nextToReview() : goTo();
}

export function setShow(show) {
  state.show = state.project.hasCamera ? show : "events";
  return goTo();
}

let showing = 0; // tells a loop that was paused from the one started just after it

async function play(own) {
  const end = state.mode === "review" && followed() ? followed().runs.at(-1)[1] : lastFrame();
  const { times } = state.project;
  if (state.view.frame >= end) await run(() => goTo(state.mode === "review" && followed() ? followed().runs[0][0] : 0));
  while (state.playing && own === showing && state.view.frame < end) {
    const wait = Math.min((times[state.view.frame + 1] - times[state.view.frame]) / 1000, 250);
    await Promise.all([run(() => state.playing && step(1)), new Promise((done) => setTimeout(done, wait))]);
  }
  if (own === showing && state.playing) run(() => (state.playing = false));
}

function togglePlay() {
  state.playing = !state.playing;
  if (state.playing) play(++showing);
}

function cancel() {
  if (!state.joining) return goTo(state.view.frame, null);
  state.joining = false;
}

const NEXT_SHOW = { events: "camera", camera: "both", both: "events" };

// [keys, what it does, command, may the key be held]. The first key is the one shown.
export const GROUPS = [
  { title: "Follow a track", mode: "label", commands: [
    [["Enter", "Space"], "Confirm the box", confirm, true],
    [["A"], "Pick another", pickAnother],
    [["S"], "Skip: not visible", () => editAndGo("skip", {}, 1), true],
    [["Shift+Enter"], "Confirm the rest", confirmChain],
    [["D"], "Dismiss: not an object", dismiss],
    [["N"], "Next object", nextObject],
    [["R"], "Resume a lost track", resume],
  ] },
  { title: "Review", mode: "review", commands: [
    [["Enter"], "Accept the track", () => judge("accepted")],
    [["F"], "Flag the track", askNote],
    [["N"], "Next finding", nextFinding],
  ] },
  { title: "Edit", commands: [
    [["J"], "Join to another track", startJoining],
    [["X"], "Split here", () => editAndGo("split")],
    [["I"], "Interpolate the gap", () => editAndGo("interpolate")],
    [["Shift+I"], "Fill all short gaps", () => editAndGo("fill_gaps")],
    [["Delete", "Backspace"], "Delete the box", () => editAndGo("remove", { serial: ownLabel()?.serial })],
    [["Shift+Delete", "Shift+Backspace"], "Delete the track", () => editAndGo("delete")],
    [["Ctrl+Z"], "Undo", () => takeBack("undo"), true],
    [["Ctrl+Y", "Ctrl+Shift+Z"], "Redo", () => takeBack("redo"), true],
  ] },
  { title: "Move", commands: [
    [["→"], "Next frame", () => step(1), true],
    [["←"], "Previous frame", () => step(-1), true],
    [["Shift+→"], "Ten frames on", () => step(10), true],
    [["Shift+←"], "Ten frames back", () => step(-10), true],
    [["Home"], "Start of the track", () => goTo(followed()?.runs[0][0] ?? 0)],
    [["End"], "End of the track", () => goTo(followed()?.runs.at(-1)[1] ?? lastFrame())],
    [["↓"], "Next track", () => moveInList(1), true],
    [["↑"], "Previous track", () => moveInList(-1), true],
    [["P"], "Play or pause", togglePlay],
    [["V"], "Events, frames, both", () => setShow(NEXT_SHOW[state.show])],
    [["H"], "Hide the other boxes", () => (state.alone = !state.alone)],
    [["Esc"], "Let go of the track", cancel],
  ] },
];

export const activeGroups = () => GROUPS.filter((group) => (group.mode ?? state.mode) === state.mode);

// Any other command ends playing.
export function perform(command, event = {}) {
  if (command !== togglePlay) state.playing = false;
  if (command === askNote) return askNote(); // at once, or the first letters of the note would run as commands
  return run(() => command(event));
}
