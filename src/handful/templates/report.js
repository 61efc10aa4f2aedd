"use strict";
// The report's map. Text from the user's file only ever goes into textContent.
const data = JSON.parse(document.getElementById("data").textContent);
const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer;
const places = new Float32Array(bytes(data.places)); // x, y of the picks and then of the rows
const labels = new Int32Array(bytes(data.labels));
const picks = data.picks.length;
const canvas = document.getElementById("map");
const pen = canvas.getContext("2d");
const view = { x: 0, y: 0, scale: 1 };
let shown = -1, kept = -1, drag = null, drawing = false;

const screenX = (i) => view.x + places[2 * i] * view.scale;
const screenY = (i) => view.y - places[2 * i + 1] * view.scale;

function element(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function table(parent, names, rows) {
  const whole = element(parent, "table");
  const head = element(element(whole, "thead"), "tr");
  names.forEach((name) => element(head, "th", name));
  const body = element(whole, "tbody");
  return rows.map((cells) => {
    const line = element(body, "tr");
    cells.forEach((cell) => element(line, "td", cell));
    return line;
  });
}

function drawRows(colour, size, wanted) {
  pen.fillStyle = colour;
  for (let i = 0; i < labels.length; i++) {
    if (wanted(labels[i])) pen.fillRect(screenX(picks + i) - size / 2, screenY(picks + i) - size / 2, size, size);
  }
}

function drawPicks() {
  const radius = picks > 300 ? 2.5 : 4.5, taken = new Set();
  pen.lineWidth = 0.7;
  pen.strokeStyle = "#1a1a1a";
  for (let i = picks - 1; i >= 0; i--) {
    pen.fillStyle = i === shown ? "#1a1a1a" : "#d55e00";
    pen.beginPath();
    pen.arc(screenX(i), screenY(i), radius + 2 * (i === shown), 0, 7);
    pen.fill();
    pen.stroke();
  }
  Object.assign(pen, { font: "12px system-ui, sans-serif", fillStyle: "#1a1a1a", strokeStyle: "#fff", lineWidth: 3, lineJoin: "round" });
  for (const i of new Set([Math.max(shown, 0), ...data.picks.keys()].slice(0, picks + (picks > 0)))) {
    // A number is written only if the 6-pixel squares under it are free; earlier picks go first.
    const text = String(i + 1), x = screenX(i) + radius + 1, y = screenY(i) - 3, squares = [];
    for (let a = Math.floor(x / 6); a <= (x + 7 * text.length + 2) / 6; a++) {
      for (let b = Math.floor((y - 10) / 6); b <= y / 6; b++) squares.push(`${a},${b}`);
    }
    if (squares.some((square) => taken.has(square))) continue;
    squares.forEach((square) => taken.add(square));
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }
}

function redraw() {
  if (drawing) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    const size = labels.length > 10000 ? 1.5 : 3.5;
    pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
    drawRows("#9dd1f0", size, () => true);
    if (shown >= 0) drawRows("#004c77", size + 1, (label) => label === shown);
    drawPicks();
  });
}

function fit() {
  const width = canvas.clientWidth, height = canvas.clientHeight, reach = [1e-9, 1e-9];
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  places.forEach((value, i) => (reach[i % 2] = Math.max(reach[i % 2], Math.abs(value))));
  Object.assign(view, { x: width / 2, y: height / 2, scale: 0.46 * Math.min(width / reach[0], height / reach[1]) });
  redraw();
}

function show(pick) {
  if (pick === shown || pick < 0) return;
  lines[shown]?.classList.remove("chosen");
  lines[(shown = pick)].classList.add("chosen");
  const detail = document.getElementById("detail"), count = data.counts[pick], members = data.members[pick];
  detail.replaceChildren();
  element(detail, "h3", `Pick ${pick + 1} stands for ${count.toLocaleString("en")} row${count === 1 ? "" : "s"}`);
  table(detail, data.pickNames, [data.picks[pick]]);
  const which = members.length < count ? `${members.length} of them, spaced from` : "All of them, from";
  element(detail, "p", `${which} the most similar to the least:`).className = "note";
  table(detail, data.rowNames, members);
  redraw();
}

function pickAt({ offsetX, offsetY }) {
  let best = -1, nearest = 14;
  for (let i = 0; i < picks; i++) {
    const distance = Math.hypot(screenX(i) - offsetX, screenY(i) - offsetY);
    if (distance < nearest) [best, nearest] = [i, distance];
  }
  return best;
}

const listed = data.picks.map((cells, i) => [i + 1, data.weights[i].toLocaleString("en"), ...cells]);
const lines = table(document.getElementById("list"), ["pick", "weight", ...data.pickNames], listed);
lines.forEach((line, i) => {
  line.tabIndex = 0;
  line.onclick = line.onfocus = () => show((kept = i));
});

canvas.onpointerdown = (event) => (drag = { x: event.offsetX - view.x, y: event.offsetY - view.y });
canvas.onpointerup = canvas.onpointerleave = () => (drag = null);
canvas.onclick = (event) => show((kept = pickAt(event)));
canvas.onpointermove = (event) => {
  if (drag) {
    Object.assign(view, { x: event.offsetX - drag.x, y: event.offsetY - drag.y });
    redraw();
  } else {
    const pick = pickAt(event);
    show(pick < 0 ? kept : pick);
  }
};
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const factor = event.deltaY < 0 ? 1.25 : 0.8;
  view.x = event.offsetX + (view.x - event.offsetX) * factor;
  view.y = event.offsetY + (view.y - event.offsetY) * factor;
  view.scale *= factor;
  redraw();
}, { passive: false });
addEventListener("resize", fit);
fit();
if (picks) show(0);
