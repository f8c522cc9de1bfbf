// A chain or a track from start to end. Side by side, a change of object stands out.

import { perform } from "./commands.js";
import { byId } from "./panels.js";
import { ask, chosen, colour, followed, goTo, picture, state, trackName } from "./state.js";

const SIDE = 176;
const PAUSE_MS = 150; // nothing is fetched while the keys are going
let [wanted, timer] = ["", null];

function subject() {
  const chain = chosen()?.chain ?? null;
  if (chain !== null) return { path: `chains/${chain}`, title: "The chain of the yellow box", stroke: "#ffd257" };
  const track = followed();
  return track && { path: `tracks/${track.id}`, title: trackName(track.id), stroke: colour(track.id), revision: state.revision };
}

async function crop({ frame, box: [left, top, width, height] }, stroke) {
  const image = await picture(state.show === "camera" ? "camera" : "events", frame);
  const canvas = Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE, title: `Frame ${frame + 1}` });
  canvas.onclick = () => perform(() => goTo(frame));
  const [context, scale] = [canvas.getContext("2d"), SIDE / (1.4 * Math.max(width, height, 1))];
  context.setTransform(scale, 0, 0, scale, SIDE / 2, SIDE / 2);
  context.translate(-left - width / 2, -top - height / 2);
  if (image) context.drawImage(image, 0, 0, ...state.project.size);
  Object.assign(context, { strokeStyle: stroke, lineWidth: 3 / scale }).strokeRect(left, top, width, height);
  return canvas;
}

async function fetchCrops({ path, title, stroke }, signature) {
  const { count, samples } = await ask(path);
  const canvases = [];
  // One at a time, so that the next frame's picture never queues behind them all.
  for (const sample of samples) if (signature === wanted) canvases.push(await crop(sample, stroke));
  if (signature !== wanted) return;
  const [first, last] = [samples[0].frame + 1, samples.at(-1).frame + 1];
  byId("caption").textContent = `${title}: ${count === 1 ? `1 box, in frame ${first}` : `${count} boxes, frames ${first} to ${last}`}`;
  byId("crops").replaceChildren(...canvases);
}

export function drawCrops() {
  const shown = subject();
  const signature = JSON.stringify([shown, state.show, state.exposure]);
  if (signature === wanted) return;
  if (!shown || !wanted.includes(`"${shown.path}"`)) for (const id of ["caption", "crops"]) byId(id).replaceChildren();
  wanted = signature;
  clearTimeout(timer);
  // A failure means that the track has changed or the server has gone, and the next command reports that.
  if (shown) timer = setTimeout(() => fetchCrops(shown, signature).catch(() => {}), PAUSE_MS);
}
