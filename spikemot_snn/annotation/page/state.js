// What the page knows, and how it talks to the server. The server owns the labels; the page owns the cursor.

export const state = {
  project: null,
  tracks: new Map(),
  revision: null,
  labelled: [], // runs of frames
  proposed: [],
  openChains: 0,
  view: { frame: 0, labels: [], choices: [], offer: false }, // the frame on screen
  pictures: {},
  track: null, // the identity being followed
  serial: null, // which of its boxes, should it have two in this frame
  choice: null, // the highlighted entry of view.choices
  newClass: null, // for a new track, in place of the proposal's
  mode: "label",
  show: "events",
  exposure: 40000,
  alone: false, // hide the other boxes
  joining: false,
  playing: false,
  notice: "",
  saving: "saved", // or "saving", or "failed"
};

export const followed = () => state.tracks.get(state.track);
export const chosen = () => (state.mode === "label" ? state.view.choices[state.choice] : undefined);
export const lastFrame = () => state.project.times.length - 1;
export const seconds = (frame) => (state.project.times[frame] - state.project.times[0]) / 1e6;
export const className = (number) => state.project.classes[number] ?? `class ${number}`;
export const trackName = (id) => `${className(state.tracks.get(id)?.class_number ?? 0)} ${id}`;
// Any hue but yellow, which is the offered box's.
export const colour = (id) => `hsl(${85 + ((0.7 + id * 0.618034) % 1) * 295} 100% 70%)`;
export const orderedTracks = () => [...state.tracks.values()].sort((a, b) => a.runs[0][0] - b.runs[0][0] || a.id - b.id);

export function ownLabel() {
  const own = state.view.labels.filter((label) => label.track === state.track);
  return own.find((label) => label.serial === state.serial) ?? own[0];
}

export const changes = new EventTarget();
export const redraw = () => changes.dispatchEvent(new Event("change"));

export async function ask(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("the server does not answer; start spikemot annotate again and reload");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

// Commands run one at a time, so that quick keys act on the frame that the earlier ones led to.
let queue = Promise.resolve();
let waiting = 0;
export const busy = () => waiting > 0;

export function run(command) {
  waiting += 1;
  document.body.ariaBusy = "true";
  queue = queue.then(async () => {
    state.notice = "";
    try {
      await command();
    } catch (error) {
      state.notice = sentence(error.message);
      state.playing = false;
    }
    waiting -= 1;
    document.body.ariaBusy = String(busy());
    redraw();
  });
  return queue;
}

const KEPT_PICTURES = 60;
const pictures = new Map();

export function picture(kind, frame) {
  const url = `/pictures/${kind}/${frame}${kind === "events" ? `?exposure_us=${state.exposure}` : ""}`;
  const found =
    pictures.get(url) ??
    fetch(url)
      .then(async (response) => {
        if (!response.ok) throw new Error((await response.json()).error);
        return response.status === 204 ? null : createImageBitmap(await response.blob());
      })
      .catch((error) => {
        pictures.delete(url);
        throw error;
      });
  pictures.delete(url);
  pictures.set(url, found);
  if (pictures.size > KEPT_PICTURES) pictures.delete(pictures.keys().next().value);
  return found;
}

async function picturesOf(frame) {
  const kinds = state.show === "both" ? ["camera", "events"] : [state.show];
  return Object.fromEntries(await Promise.all(kinds.map(async (kind) => [kind, await picture(kind, frame)])));
}

// The picture and its boxes change together, so that a box is never judged on another frame's events.
export async function goTo(frame = state.view.frame, track = state.track) {
  const direction = frame < state.view.frame ? -1 : 1;
  frame = Math.max(0, Math.min(lastFrame(), frame));
  track = state.tracks.has(track) ? track : null;
  const [view, shown] = await Promise.all([ask(`frames/${frame}?track=${track}`), picturesOf(frame)]);
  Object.assign(state, { view, track, pictures: shown, choice: view.offer ? 0 : null });
  const place = JSON.stringify({ frame, track, mode: state.mode, show: state.show, exposure: state.exposure });
  localStorage.setItem(placeKey(), place);
  for (const ahead of [frame + direction, frame + 2 * direction]) {
    if (ahead >= 0 && ahead <= lastFrame()) picturesOf(ahead).catch(() => {}); // reported if that frame is reached
  }
}

export const placeKey = () => `place in ${state.project.folder}`;

function take({ tracks, labelled, proposed, openChains, revision }) {
  for (const [id, track] of Object.entries(tracks)) {
    if (track) state.tracks.set(Number(id), track);
    else state.tracks.delete(Number(id));
  }
  Object.assign(state, { labelled, proposed, openChains, revision });
}

export async function load() {
  state.project = await ask("project");
  state.tracks.clear();
  take(state.project);
}

async function reload() {
  const { folder } = state.project;
  await load();
  if (state.project.folder !== folder) location.reload(); // the same address now serves another project
  await goTo();
}

export async function edit(action, details = {}) {
  const { revision, track, view } = state;
  state.saving = "saving";
  try {
    const result = await ask("edits", { action, revision, track, frame: view.frame, ...details });
    take(result);
    Object.assign(state, { saving: "saved", newClass: null, notice: result.warning ? sentence(result.warning) : "" });
    return result;
  } catch (error) {
    state.saving = error.status < 500 ? "saved" : "failed";
    if (error.status === 409) await reload();
    throw error;
  }
}
