// The drawing pad: prepares strokes as the training images were prepared, and runs the model on them.
"use strict";
const element = (id) => document.getElementById(id);
const model = JSON.parse(element("model").textContent);
const floats = (text) => new Float32Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);
const layers = model.layers.map((tensors) => tensors.map(floats)); // [weight (outputs, inputs), bias (outputs)]

const BOX = 20 / 28; // MNIST fits a digit into this share of the frame
const PEN = 2.4 / 28; // about the width of its strokes, as a share of the frame
const pad = element("pad");
const seen = Object.assign(element("seen"), { width: model.width, height: model.height });
seen.style.filter = model.light ? "invert(1)" : "";
let strokes = []; // each a list of [x, y] on the pad
let drawing = false;

function paint(canvas, colour, width, place) {
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  pen.clearRect(0, 0, canvas.width, canvas.height);
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineCap: "round", lineJoin: "round" });
  pen.beginPath();
  for (const stroke of strokes) {
    const [x, y] = place(stroke[0]);
    pen.moveTo(x - 0.01, y); // a line of no length would draw no dot
    for (const point of stroke) pen.lineTo(...place(point));
  }
  pen.stroke();
  return pen;
}

const { width, height } = model;
const side = Math.min(width, height);

// Draws the strokes again at the model's size, and returns each pixel's ink, from 0 to 1.
function inkOf(place) {
  const rgba = paint(seen, "white", Math.max(1, side * PEN), place).getImageData(0, 0, width, height).data;
  return Float32Array.from({ length: width * height }, (_, k) => rgba[4 * k + 3] / 255);
}

// Fitted to the box and centred by mass, so that a small drawing and a large one get the same pen.
function centredInk() {
  const points = strokes.flat();
  const low = [0, 1].map((axis) => Math.min(...points.map((point) => point[axis])));
  const extent = Math.max(1, ...[0, 1].map((axis) => Math.max(...points.map((point) => point[axis])) - low[axis]));
  const scale = (side * (BOX - PEN)) / extent;
  const render = (left, top) => inkOf(([x, y]) => [left + (x - low[0]) * scale, top + (y - low[1]) * scale]);
  // Once to find the centre of mass, and once more with that centre in the middle.
  const margin = side * PEN;
  const trial = render(margin, margin);
  const moment = (of) => trial.reduce((sum, ink, k) => sum + ink * of(k), 0);
  const [x, y] = [(k) => k % width, (k) => Math.floor(k / width)].map((of) => moment(of) / moment(() => 1));
  return render(margin + width / 2 - x, margin + height / 2 - y);
}

function prepare() {
  const ink = model.centred ? centredInk() : inkOf(([x, y]) => [(x * width) / pad.width, (y * height) / pad.height]);
  const level = (_, k) => (model.light ? 1 - ink[k % ink.length] : ink[k % ink.length]);
  return Float32Array.from({ length: model.channels * ink.length }, level);
}

// JavaScript has no erf. This is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
function erf(x) {
  const t = 1 / (1 + 0.3275911 * Math.abs(x));
  const series = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592].reduce((sum, a) => (sum + a) * t, 0);
  return Math.sign(x) * (1 - series * Math.exp(-x * x));
}

// PyTorch's definitions. network.py has the same table.
const ACTIVATIONS = {
  relu: (x) => Math.max(x, 0),
  leaky_relu: (x) => Math.max(x, 0.01 * x),
  tanh: (x) => Math.tanh(x),
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  gelu: (x) => (x * (1 + erf(x / Math.SQRT2))) / 2,
};

function forward(pixels) {
  const logits = layers.reduce((x, [weight, bias], layer) => {
    const y = bias.map((sum, n) => {
      for (let k = 0; k < x.length; k++) sum += weight[n * x.length + k] * x[k];
      return sum;
    });
    return layer + 1 < layers.length ? y.map(ACTIVATIONS[model.activation]) : y;
  }, pixels);
  const top = Math.max(...logits);
  const odds = Array.from(logits, (logit) => Math.exp(logit - top));
  const total = odds.reduce((a, b) => a + b);
  return odds.map((value) => value / total);
}

function update() {
  paint(pad, "#111827", 16, (point) => point);
  if (!strokes.length) paint(seen, "white", 1, (point) => point);
  const answers = strokes.length ? forward(prepare()).map((p, k) => ({ p, name: model.names[k] })) : [];
  answers.sort((a, b) => b.p - a.p);
  element("guess").textContent = answers[0]?.name ?? "";
  const lines = answers.slice(0, 3).map(({ p, name }) => {
    const line = document.createElement("div");
    line.append(Object.assign(document.createElement("progress"), { value: p }), `${name}: ${(100 * p).toFixed(1)} %`);
    return line;
  });
  element("ranking").replaceChildren(...lines);
}

function extend(event) {
  if (!drawing) return;
  const scale = pad.width / pad.clientWidth;
  strokes.at(-1).push([event.offsetX * scale, event.offsetY * scale]);
  update();
}

pad.onpointerdown = (event) => {
  pad.setPointerCapture(event.pointerId);
  drawing = true;
  strokes.push([]);
  extend(event);
};
pad.onpointermove = extend;
pad.onpointerup = pad.onpointercancel = () => (drawing = false);
element("clear").onclick = () => {
  strokes = [];
  update();
};
