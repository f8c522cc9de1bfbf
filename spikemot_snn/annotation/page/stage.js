// The picture, its boxes, and what the mouse does to them.

import { clamp, prepare } from "./canvas.js";
import { choose, perform, putBox } from "./commands.js";
import { chosen, className, colour, ownLabel, state, trackName } from "./state.js";

const canvas = document.getElementById("stage");
const GRIP = 7; // screen pixels
const CURSORS = { nw: "nwse", se: "nwse", ne: "nesw", sw: "nesw", n: "ns", s: "ns", w: "ew", e: "ew" };
const camera = { zoom: 1, centre: null };
let drag = null;
let pending = null; // a box that is on its way to the server

function placement() {
  const [width, height] = state.project.size;
  const scale = camera.zoom * Math.min((canvas.clientWidth - 16) / width, (canvas.clientHeight - 8) / height);
  const [x, y] = centre();
  return { scale, left: canvas.clientWidth / 2 - x * scale, top: canvas.clientHeight / 2 - y * scale };
}

function toSensor(event) {
  const { scale, left, top } = placement();
  return [(event.offsetX - left) / scale, (event.offsetY - top) / scale];
}

function drawBox(context, box, { stroke, text, width = 1.5, dash = [], grips = false }) {
  const { scale, left, top } = placement();
  const [x, y, w, h] = [left + box[0] * scale, top + box[1] * scale, box[2] * scale, box[3] * scale];
  Object.assign(context, { strokeStyle: stroke, fillStyle: stroke, lineWidth: width });
  context.setLineDash(dash);
  context.strokeRect(x, y, w, h);
  for (const [across, down] of grips ? [[0, 0], [w, 0], [0, h], [w, h]] : []) {
    context.fillRect(x + across - 3.5, y + down - 3.5, 7, 7);
  }
  const inView = x < canvas.clientWidth && x + w > 0 && y + h > 0;
  if (text && inView) drawTag(context, text, x - width / 2, Math.max(y - (grips ? 5 : 0), 17), stroke);
}

function drawTag(context, text, left, bottom, paper) {
  const room = context.measureText(text).width + 10;
  const start = clamp(left, 0, canvas.clientWidth - room);
  context.fillStyle = paper;
  context.fillRect(start, bottom - 17, room, 17);
  context.fillStyle = "#0b0d11";
  context.fillText(text, start + 5, bottom - 4);
}

function choiceText(choice) {
  if (choice.chain === null) return `${trackName(state.track)}? (copied)`;
  const name = state.track === null ? `new ${className(state.newClass ?? choice.class_number)}` : trackName(state.track);
  return `${name}? ${Math.round(100 * choice.score)}%`;
}

// Zoomed in, the picture goes after the box that is being asked about. Only when that changes, so that it can be panned.
let lastActive;
function keepActiveInView() {
  const active = activeBox();
  if (active === lastActive) return;
  lastActive = active;
  if (!active || camera.zoom === 1) return;
  const { scale } = placement();
  const halves = [canvas.clientWidth / 2 / scale, canvas.clientHeight / 2 / scale];
  const middle = [0, 1].map((axis) => active.box[axis] + active.box[axis + 2] / 2);
  // A box larger than the window only has to reach it.
  const slack = (axis) => (active.box[axis + 2] < 2 * halves[axis] ? -1 : 1) * (active.box[axis + 2] / 2) + halves[axis];
  if (middle.some((value, axis) => Math.abs(value - centre()[axis]) > slack(axis))) aimCamera(camera.zoom, middle);
}

export function drawStage() {
  keepActiveInView();
  const { context } = prepare(canvas);
  const { scale, left, top } = placement();
  const [width, height] = state.project.size.map((side) => side * scale);
  for (const [kind, image] of Object.entries(state.pictures)) {
    if (!image) continue; // the frame camera was not running
    context.imageSmoothingEnabled = kind === "camera" || scale < 2;
    context.globalAlpha = state.show === "both" && kind === "camera" ? 0.6 : 1;
    context.drawImage(image, left, top, width, height);
    context.globalCompositeOperation = "screen";
  }
  Object.assign(context, { globalCompositeOperation: "source-over", globalAlpha: 1, strokeStyle: "#2e3542" });
  context.strokeRect(left, top, width, height);
  const remarks = [state.pictures.camera === null && "No camera frame here", state.alone && "Other boxes are hidden (H)"];
  if (remarks.some(Boolean)) drawTag(context, remarks.filter(Boolean).join("  ·  "), Math.max(left, 0), 21, "#aab3c4");

  const held = drag?.box ?? pending;
  const active = activeBox();
  for (const choice of visibleChoices()) {
    if (choice !== active) drawBox(context, choice.box, { stroke: "#aab3c4", width: 1, dash: [4, 4] });
  }
  for (const label of visibleLabels()) {
    // In a crowd, long tags would hide the neighbours.
    const fits = context.measureText(trackName(label.track)).width < 1.6 * label.box[2] * scale;
    const text = fits ? trackName(label.track) : String(label.track);
    if (label !== active) drawBox(context, label.box, { stroke: colour(label.track), text });
  }
  if (active || held) {
    const style = active?.serial
      ? { stroke: colour(state.track), text: trackName(state.track) }
      : { stroke: "#ffd257", text: held ? "" : choiceText(active), dash: [8, 4] };
    drawBox(context, held ?? active.box, { ...style, width: 2.5, grips: true });
  }
}

const activeBox = () => chosen() ?? ownLabel();
const visibleLabels = () => state.view.labels.filter((label) => !state.alone || label.track === state.track);
const visibleChoices = () =>
  state.mode === "label" && !state.alone ? state.view.choices.filter((choice) => choice.open) : [];

// Which sides of the active box the pointer holds: "nw", "e" and so on, "" for the whole box, null for none.
function gripAt([x, y]) {
  if (!activeBox()) return null;
  const [left, top, width, height] = activeBox().box;
  const reach = GRIP / placement().scale;
  if (x < left - reach || x > left + width + reach || y < top - reach || y > top + height + reach) return null;
  const side = (value, start, size, names) => {
    const inward = Math.min(reach, size / 4);
    return value < start + inward ? names[0] : value > start + size - inward ? names[1] : "";
  };
  return side(y, top, height, "ns") + side(x, left, width, "we");
}

function dragged([x, y]) {
  const { start, grip, original } = drag;
  let [left, top, right, bottom] = [start[0], start[1], x, y];
  if (grip !== null) {
    const shift = (side, by) => (grip === "" || grip.includes(side) ? by : 0);
    left = original[0] + shift("w", x - start[0]);
    top = original[1] + shift("n", y - start[1]);
    right = original[0] + original[2] + shift("e", x - start[0]);
    bottom = original[1] + original[3] + shift("s", y - start[1]);
  }
  return [Math.min(left, right), Math.min(top, bottom), Math.abs(right - left), Math.abs(bottom - top)];
}

async function click([x, y]) {
  const under = ({ box }) => x >= box[0] && x <= box[0] + box[2] && y >= box[1] && y <= box[1] + box[3];
  const candidates = [...visibleLabels(), ...(state.joining ? [] : visibleChoices())].filter(under);
  // The smallest, so that a box inside another can be reached; a label wins over the proposal that it came from.
  const size = ({ box, serial }) => box[2] * box[3] * (serial ? 0.6 : 1);
  const [target] = candidates.sort((a, b) => size(a) - size(b));
  if (target?.serial) {
    state.serial = target.serial;
    await choose(target.track, state.view.frame);
  } else if (target) {
    state.choice = state.view.choices.indexOf(target);
  }
}

function aimCamera(zoom, centre) {
  // The picture's edge stops at the window's.
  const limit = (value, side) => clamp(value, side / 2 / zoom, side - side / 2 / zoom);
  Object.assign(camera, { zoom, centre: centre.map((value, axis) => limit(value, state.project.size[axis])) });
}

const centre = () => camera.centre ?? state.project.size.map((side) => side / 2);

export function watchStage() {
  canvas.addEventListener("pointerdown", (event) => {
    state.playing = false;
    canvas.setPointerCapture(event.pointerId);
    const start = toSensor(event);
    const grip = event.shiftKey ? null : gripAt(start);
    drag = { start, grip, original: activeBox()?.box, pans: event.button !== 0, view: state.view, box: null };
  });
  canvas.addEventListener("pointermove", (event) => {
    const point = toSensor(event);
    if (!drag) {
      const grip = event.shiftKey ? null : gripAt(point);
      canvas.style.cursor = grip === null ? "crosshair" : grip ? `${CURSORS[grip]}-resize` : "move";
    } else if (drag.pans) {
      aimCamera(camera.zoom, centre().map((value, axis) => value + drag.start[axis] - point[axis]));
      drawStage();
    } else if (drag.box || Math.hypot(point[0] - drag.start[0], point[1] - drag.start[1]) * placement().scale > 3) {
      drag.box = dragged(point);
      drawStage();
    }
  });
  canvas.addEventListener("pointerup", () => {
    if (!drag) return;
    const { box, start, pans, view } = drag;
    drag = null;
    pending = box;
    if (pans) return;
    perform(async () => {
      try {
        if (view !== state.view) throw new Error("the frame changed while the mouse was down, so nothing was edited");
        await (box ? putBox(box, ownLabel()?.serial) : click(start));
      } finally {
        pending = null;
      }
    });
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const zoom = clamp(camera.zoom * Math.exp(-event.deltaY / 500), 1, 16);
    const point = toSensor(event);
    aimCamera(zoom, centre().map((value, axis) => point[axis] + ((value - point[axis]) * camera.zoom) / zoom));
    drawStage();
  });
}
