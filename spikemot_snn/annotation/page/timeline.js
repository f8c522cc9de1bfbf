// The whole recording as a strip, and below it the tracks around the current frame.

import { clamp, prepare } from "./canvas.js";
import { choose, perform } from "./commands.js";
import { colour, goTo, lastFrame, orderedTracks, seconds, state, trackName } from "./state.js";

const canvas = document.getElementById("timeline");
const STRIP = 14; // heights in screen pixels
const RULER = 34;
const shown = { first: 0, count: 400 };
let bars = [];

function keepInView() {
  const total = lastFrame() + 1;
  shown.count = clamp(shown.count, Math.min(20, total), total);
  const { frame } = state.view;
  if (frame < shown.first || frame >= shown.first + shown.count) shown.first = frame - shown.count / 2;
  shown.first = Math.round(clamp(shown.first, 0, total - shown.count));
}

// Tracks that do not overlap in time share a lane.
function packLanes() {
  const ends = [];
  const visible = ({ runs }) => runs[0][0] < shown.first + shown.count && runs.at(-1)[1] >= shown.first;
  bars = orderedTracks().filter(visible).map((track) => {
    const [first, last] = [track.runs[0][0], track.runs.at(-1)[1]];
    const free = ends.findIndex((end) => end + 1 < first);
    const lane = free < 0 ? ends.length : free;
    ends[lane] = last;
    return { track, first, last, lane };
  });
  return Math.min(18, (canvas.clientHeight - RULER) / Math.max(ends.length, 1));
}

function drawStrip(context, width) {
  const scale = width / (lastFrame() + 1);
  const paint = (fill, runs, top, height) => {
    context.fillStyle = fill;
    for (const [a, b] of runs) context.fillRect(a * scale, top, Math.max((b - a + 1) * scale, 1.5), height);
  };
  paint("#0b0d11", [[0, lastFrame()]], 0, STRIP);
  paint("#1d3a5c", [[shown.first, shown.first + shown.count - 1]], 0, STRIP);
  paint("#56d68b", state.labelled, 2, 4);
  paint("#5c667a", state.proposed, 8, 4);
  paint("#ffffff", [[state.view.frame + 0.5, state.view.frame - 0.5]], 0, STRIP);
}

export function drawTimeline() {
  const { context, width, height } = prepare(canvas);
  keepInView();
  drawStrip(context, width);
  const x = (frame) => ((frame - shown.first) * width) / shown.count;
  const span = (a, b, top, size) => context.fillRect(x(a), top, Math.max(x(b + 1) - x(a), 2), size);

  const wanted = (shown.count * 80) / width;
  const every = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(Math.max(wanted, 1)))).find((n) => n >= wanted);
  context.font = "11px system-ui, sans-serif";
  for (let frame = Math.ceil(shown.first / every) * every; frame < shown.first + shown.count; frame += every) {
    context.fillStyle = "#2e3542";
    context.fillRect(x(frame), STRIP + 4, 1, height);
    context.fillStyle = "#97a0b0";
    context.fillText(`${Number(seconds(frame).toFixed(2))} s`, x(frame) + 4, RULER - 6);
  }

  const pitch = packLanes();
  for (const bar of bars) {
    const { track, first, last, lane } = bar;
    const [top, size] = [RULER + lane * pitch, pitch * 0.82];
    Object.assign(bar, { top, bottom: top + pitch });
    context.globalAlpha = state.track === null || track.id === state.track ? 1 : 0.6;
    context.fillStyle = colour(track.id);
    track.runs.forEach(([a, b], n) => {
      span(a, b, top, size);
      if (n) span(track.runs[n - 1][1] + 1, a - 1, top + size / 2 - 0.5, 1);
    });
    context.globalAlpha = 1;
    context.fillStyle = "#ffd257";
    for (const finding of state.mode === "review" ? track.findings : []) {
      span(finding.first, finding.last, top, size);
    }
    context.fillStyle = "#0b0d11";
    const name = trackName(track.id);
    const [room, start] = [context.measureText(name).width, (frame) => Math.max(x(frame), 0) + 4];
    const roomy = pitch > 12 && track.runs.find(([a, b]) => start(a) + room < x(b + 1));
    if (roomy) context.fillText(name, start(roomy[0]), top + size / 2 + 4);
  }
  context.fillStyle = "#ffffff30";
  span(state.view.frame, state.view.frame, STRIP + 4, height);
  context.fillStyle = "#ffffff";
  context.fillRect(x(state.view.frame + 0.5) - 0.75, STRIP + 4, 1.5, height);
}

export function watchTimeline() {
  let inStrip = false;
  const frameAt = ({ offsetX }) => {
    const part = offsetX / canvas.clientWidth;
    return Math.floor(inStrip ? part * (lastFrame() + 1) : shown.first + clamp(part, 0, 0.9999) * shown.count);
  };
  let scrubbed = null;
  const scrub = (event) => {
    const waiting = scrubbed !== null;
    scrubbed = frameAt(event);
    if (waiting) return; // the queued jump will take the newest position
    perform(() => {
      const frame = scrubbed;
      scrubbed = null;
      return goTo(frame);
    });
  };
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    inStrip = event.offsetY < STRIP;
    const [frame, y] = [frameAt(event), event.offsetY];
    const bar = bars.find(({ top, bottom, first, last }) => y >= top && y < bottom && frame >= first && frame <= last);
    if (bar) perform(() => choose(bar.track.id, frame));
    else scrub(event);
  });
  canvas.addEventListener("pointermove", (event) => event.buttons && scrub(event));
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const count = clamp(Math.round(shown.count * Math.exp(event.deltaY / 400)), 20, lastFrame() + 1);
    shown.first = state.view.frame - ((state.view.frame - shown.first) * count) / shown.count;
    shown.count = count;
    drawTimeline();
  });
}
