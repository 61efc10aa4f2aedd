// The map. A plain scroll, and one finger, are left to the page.

const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
const GIVEN = -1, OUT_OF_REACH = -2; // in place of a pick

class PickMap {
  static LEFT = 62; // pixels for the axes
  static BOTTOM = 40;

  /** `state` has the pick and the group that are shown; `choose(i, isKept)` is told of a pick. */
  constructor(canvas, data, state, choose) {
    Object.assign(this, { canvas, data, state, pen: canvas.getContext("2d") });
    for (const side of ["rows", "picks", "given"]) this[side] = new Float32Array(bytes(data.map[side]).buffer);
    this.listen(choose);
    new ResizeObserver(() => canvas.clientWidth !== this.width && this.fit()).observe(canvas);
    this.fit();
  }

  x(side, i) { return this.left + side[2 * i] * this.scale; }
  y(side, i) { return this.top - side[2 * i + 1] * this.scale; }

  fit() {
    const { canvas } = this, reach = [1e-3, 1e-3];
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    for (const side of [this.rows, this.picks, this.given]) {
      side.forEach((value, i) => (reach[i % 2] = Math.max(reach[i % 2], Math.abs(value))));
    }
    const wide = this.width - PickMap.LEFT, tall = this.height - PickMap.BOTTOM;
    this.scale = this.whole = 0.46 * Math.min(wide / reach[0], tall / reach[1]);
    [this.left, this.top] = [PickMap.LEFT + wide / 2, tall / 2];
    this.redraw();
  }

  move(across, down, factor = 1, x = this.width / 2, y = this.height / 2) {
    factor = Math.min(Math.max(this.scale * factor, this.whole / 4), this.whole * 1e5) / this.scale;
    this.left = x + (this.left - x) * factor + across;
    this.top = y + (this.top - y) * factor + down;
    this.scale *= factor;
    this.redraw();
  }

  listen(choose) {
    const { canvas } = this;
    let dragged = 0, fingers = null;
    canvas.onpointerdown = () => (dragged = 0);
    canvas.onpointermove = (event) => {
      if (event.pointerType === "touch") return;
      if (!event.buttons) return choose(this.pickAt(event), false);
      dragged += Math.hypot(event.movementX, event.movementY);
      this.move(event.movementX, event.movementY);
    };
    canvas.onpointerleave = () => choose(-1, false);
    canvas.onclick = (event) => dragged < 5 && choose(this.pickAt(event), true);
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // a trackpad's pinch comes with Ctrl
      event.preventDefault();
      this.move(0, 0, Math.exp(-Math.max(-30, Math.min(event.deltaY, 30)) / 100), event.offsetX, event.offsetY);
    }, { passive: false });
    const pinch = (event) => {
      if (event.touches.length !== 2) return void (fingers = null);
      event.preventDefault();
      const [a, b] = event.touches, box = canvas.getBoundingClientRect(), before = fingers;
      const x = (a.clientX + b.clientX) / 2 - box.left, y = (a.clientY + b.clientY) / 2 - box.top;
      fingers = { x, y, apart: Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1 };
      if (before) this.move(x - before.x, y - before.y, fingers.apart / before.apart, before.x, before.y);
    };
    for (const name of ["touchstart", "touchmove", "touchend"]) canvas.addEventListener(name, pinch, { passive: false });
    const keys = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60], "+": [0, 0, 1.5], "=": [0, 0, 1.5], "-": [0, 0, 1 / 1.5] };
    canvas.onkeydown = (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.move(...keys[event.key]);
    };
  }

  isShown(side, i) {
    return this.state.group < 0 || !side.groups || side.groups[i] === this.state.group;
  }

  pickAt({ offsetX, offsetY }) {
    let best = -1, nearest = 14;
    for (let i = 0; i < this.picks.length / 2; i++) {
      const distance = Math.hypot(this.x(this.picks, i) - offsetX, this.y(this.picks, i) - offsetY);
      if (distance < nearest && this.isShown(this.data.picks, i)) [best, nearest] = [i, distance];
    }
    return best;
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { pen, data } = this, chosen = data.picks.numbers[this.state.pick];
      const size = this.rows.length / 2 > 10000 && this.scale < 8 * this.whole ? 1.5 : 3.5;
      const shown = (i) => this.isShown(data.rows, i);
      const picks = [...data.picks.numbers.keys()].filter((i) => this.isShown(data.picks, i) && this.isInView(this.picks, i));
      pen.clearRect(0, 0, this.width, this.height);
      this.drawRows("#e4e4e4", size, (i) => !shown(i));
      this.drawRows("#8cc9ee", size, shown);
      this.drawRows("#777", size, (i) => shown(i) && data.rows.picks[i] === OUT_OF_REACH);
      this.drawRows("#004c77", size + 1, (i) => data.rows.picks[i] === chosen);
      if (data.map.ring || data.map.arc) this.drawRings(picks);
      this.drawMarks(picks);
      this.drawNumbers(picks);
      this.drawAxes();
    });
  }

  isInView(side, i) {
    return Math.abs(this.x(side, i) - this.width / 2) < this.width && Math.abs(this.y(side, i) - this.height / 2) < this.height;
  }

  drawRows(colour, size, isWanted) {
    this.pen.fillStyle = colour;
    for (let i = 0; i < this.rows.length / 2; i++) {
      if (isWanted(i)) this.pen.fillRect(this.x(this.rows, i) - size / 2, this.y(this.rows, i) - size / 2, size, size);
    }
  }

  /** The offsets from a place to the points at the radius; on the globe, by the spherical laws of cosines. */
  ring(side, i) {
    const { ring, arc, axes } = this.data.map, degree = Math.PI / 180;
    if (ring) return ring;
    const { sin, cos } = Math, from = (axes[1].offset + axes[1].unit * side[2 * i + 1]) * degree;
    return Array.from({ length: 48 }, (_, step) => {
      const bearing = ((step + 0.5) * Math.PI) / 24;
      const to = Math.asin(sin(from) * cos(arc) + cos(from) * sin(arc) * cos(bearing));
      const east = Math.atan2(sin(bearing) * sin(arc) * cos(from), cos(arc) - sin(from) * sin(to));
      return [east / degree / axes[0].unit, (to - from) / degree / axes[1].unit];
    });
  }

  drawRings(picks) {
    const { pen } = this, given = Array(this.given.length / 2).keys();
    for (const [side, items, colour] of [[this.picks, picks, "#d55e0066"], [this.given, given, "#009e7388"]]) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: 1 });
      for (const i of items) {
        pen.beginPath();
        for (const [x, y] of this.ring(side, i)) pen.lineTo(this.x(side, i) + x * this.scale, this.y(side, i) - y * this.scale);
        pen.closePath();
        pen.stroke();
      }
    }
  }

  drawMarks(picks) {
    const { pen } = this, radius = picks.length > 3000 ? 1.2 : picks.length > 300 ? 2.5 : 4.5;
    Object.assign(pen, { lineWidth: 0.7, strokeStyle: "#1a1a1a", fillStyle: "#009e73" });
    for (let i = 0; i < this.given.length / 2; i++) {
      const box = [this.x(this.given, i) - 4, this.y(this.given, i) - 4, 8, 8];
      pen.fillRect(...box);
      pen.strokeRect(...box);
    }
    for (const i of picks) {
      pen.fillStyle = i === this.state.pick ? "#1a1a1a" : "#d55e00";
      pen.beginPath();
      pen.arc(this.x(this.picks, i), this.y(this.picks, i), radius + 2 * (i === this.state.pick), 0, 7);
      pen.fill();
      if (radius > 2) pen.stroke();
    }
    Object.assign(pen, { lineWidth: 2, strokeStyle: "#a3196f" });
    pen.beginPath();
    for (let i = 0; i < this.data.marked; i++) {
      for (const slope of this.isShown(this.data.rows, i) ? [-4, 4] : []) {
        pen.moveTo(this.x(this.rows, i) - 4, this.y(this.rows, i) - slope);
        pen.lineTo(this.x(this.rows, i) + 4, this.y(this.rows, i) + slope);
      }
    }
    pen.stroke();
  }

  /** A number is written only if the 6-pixel squares under it are free; earlier picks go first. */
  drawNumbers(picks) {
    const { pen } = this, taken = new Set(), chosen = picks.filter((i) => i === this.state.pick);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "left", fillStyle: "#1a1a1a", strokeStyle: "#fff", lineWidth: 3, lineJoin: "round" });
    for (const i of [...chosen, ...picks.slice(0, picks.length > 1000 ? 30 : 300)]) {
      const text = String(this.data.picks.numbers[i] + 1), x = this.x(this.picks, i) + 5, y = this.y(this.picks, i) - 3, squares = [];
      for (let a = Math.floor(x / 6); a <= (x + 7 * text.length + 2) / 6; a++) {
        for (let b = Math.floor((y - 10) / 6); b <= y / 6; b++) squares.push(`${a},${b}`);
      }
      if (squares.some((square) => taken.has(square))) continue;
      squares.forEach((square) => taken.add(square));
      pen.strokeText(text, x, y);
      pen.fillText(text, x, y);
    }
  }

  /** Round values in view along an axis, each as [pixel, text]. */
  ticks(j) {
    const { offset, unit, name } = this.data.map.axes[j], { isGlobe } = this.data.map, ticks = [];
    const [origin, sign, ends] = j ? [this.top, -1, [this.height - PickMap.BOTTOM, 8]] : [this.left, 1, [PickMap.LEFT, this.width - 14]];
    const [low, high] = ends.map((pixel) => offset + (unit * sign * (pixel - origin)) / this.scale);
    const least = (70 * unit) / this.scale, power = 10 ** Math.floor(Math.log10(least));
    const step = power * (isGlobe && power === 10 ? [1, 2, 3, 6, 9, 18] : [1, 2, 5, 10]).find((own) => own * power >= least);
    for (let count = Math.ceil(low / step); name && count * step <= high && ticks.length < 50; count++) {
      const value = count * step, shown = isGlobe && !j ? 180 - ((((180 - value) % 360) + 360) % 360) : value;
      if (isGlobe && j && Math.abs(value) > 90) continue;
      ticks.push([origin + (sign * this.scale * (value - offset)) / unit, +shown.toPrecision(10) + (isGlobe ? "°" : "")]);
    }
    return ticks;
  }

  drawAxes() {
    const { pen, width } = this, left = PickMap.LEFT, floor = this.height - PickMap.BOTTOM, [across, up] = this.data.map.axes;
    pen.clearRect(0, 0, left, this.height);
    pen.clearRect(0, floor, width, PickMap.BOTTOM);
    Object.assign(pen, { fillStyle: "#444", textAlign: "center" });
    pen.fillRect(left, 0, 1, floor);
    pen.fillRect(left, floor, width, 1);
    pen.fillText(across.name, (left + width) / 2, floor + 34);
    for (const [x, text] of this.ticks(0)) {
      pen.fillRect(x, floor, 1, 4);
      pen.fillText(text, x, floor + 17, 66);
    }
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText(up.name, -floor / 2, 14);
    pen.restore();
    pen.textAlign = "right";
    for (const [y, text] of this.ticks(1)) {
      pen.fillRect(left - 4, y, 4, 1);
      pen.fillText(text, left - 6, y + 4, 38);
    }
  }
}
