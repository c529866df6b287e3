// Shows the numbers that Python computed. It does no arithmetic on them, and writes all text as text.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const diagram = document.querySelector("#stage > svg");
const [marks, symbols, links] = [".mark", ".symbol", ".link"].map((kind) => [...diagram.querySelectorAll(kind)]);
const lastStep = data.steps.length - 1;
const STEP_MILLISECONDS = 1300;

const state = {
  step: lastStep,
  stepping: false,
  row: data.firstRow,
  iteration: Math.max(0, data.iterations.length - 1),
  selected: null,
};

// A series has an entry for each row at each iteration, or one entry for all.
const current = (series) => series[series.length > 1 ? state.iteration * data.rows.length + state.row : 0];

function update(changes) {
  Object.assign(state, changes);
  showNumbers();
  showStep();
  showTraining();
  showSelection();
}

function showNumbers() {
  for (const [number, key, series] of data.changes) {
    if (key === "words") marks[number].textContent = current(series);
    else marks[number].setAttribute(key, current(series));
  }
}

function showStep() {
  const { symbol, phase, words } = data.steps[state.step];
  const active = state.stepping ? symbol : -1;
  for (const mark of marks) {
    const { since = 0, until = Infinity } = mark.dataset;
    mark.classList.toggle("unknown", state.step < Number(since) || state.step >= Number(until));
  }
  symbols.forEach((element, number) => element.classList.toggle("active", number === active));
  for (const link of links) link.classList.toggle("active", Number(link.dataset.target) === active);
  diagram.classList.toggle("stepping", active >= 0);
  document.body.classList.toggle("backward", state.stepping && phase === "Backward");
  byId("step").value = state.step;
  byId("phase").textContent = state.stepping ? `${phase} ${state.step}/${lastStep}` : "";
  byId("words").textContent = state.stepping ? current(words) : "Press Play to compute this, one node at a time.";
}

function showTraining() {
  const moment = data.iterations[state.iteration];
  if (!moment) return;
  byId("iteration").value = state.iteration;
  byId("iteration").setAttribute("aria-valuetext", moment.words);
  byId("iteration-words").textContent = moment.words;
  byId("curve-point").setAttribute("cx", moment.at[0]);
  byId("curve-point").setAttribute("cy", moment.at[1]);
}

function showSelection() {
  symbols.forEach((element, number) => {
    element.classList.toggle("selected", number === state.selected);
    element.setAttribute("aria-pressed", number === state.selected);
  });
  byId("selection").hidden = state.selected === null;
  if (state.selected === null) return;
  const symbol = data.symbols[state.selected];
  for (const field of ["name", "formula", "derivation"]) byId(field).textContent = symbol[field];
  byId("derivation").hidden = !symbol.derivation;
  byId("numbers").replaceChildren();
  for (const { label, backward, values } of symbol.numbers) {
    const row = byId("numbers").insertRow();
    row.classList.toggle("backward", backward);
    row.appendChild(document.createElement("th")).textContent = label;
    row.insertCell().textContent = current(values);
  }
}

// Stepping and playing

let timer = null;

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function goTo(step) {
  pause();
  update({ step: Math.max(0, Math.min(lastStep, step)), stepping: true });
}

// The page opens on the finished picture, from which the next step is the first.
const stepOn = () => goTo(state.stepping ? state.step + 1 : 0);

function playOrPause() {
  if (timer !== null) return pause();
  goTo(state.step === lastStep ? 0 : state.step);
  if (lastStep === 0) return;
  byId("play").textContent = "Pause";
  timer = setInterval(() => {
    update({ step: state.step + 1 });
    if (state.step === lastStep) pause();
  }, STEP_MILLISECONDS);
}

// Panning and zooming

const box = diagram.viewBox.baseVal;
const whole = { x: box.x, y: box.y, width: box.width, height: box.height };
const fit = () => Object.assign(box, whole);

function pan(right, down) {
  const scale = diagram.getScreenCTM().a;
  box.x -= right / scale;
  box.y -= down / scale;
}

function zoom(factor, pointer) {
  const width = Math.max(120, Math.min(2 * whole.width, box.width / factor));
  const ratio = width / box.width;
  const fixed = pointer
    ? new DOMPoint(pointer.x, pointer.y).matrixTransform(diagram.getScreenCTM().inverse())
    : { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  Object.assign(box, {
    x: fixed.x - (fixed.x - box.x) * ratio,
    y: fixed.y - (fixed.y - box.y) * ratio,
    width,
    height: box.height * ratio,
  });
}

const pointers = new Map();
let dragged = 0;

diagram.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  dragged = 0;
});
window.addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const now = { x: event.clientX, y: event.clientY };
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
  if (other) zoom((distance(now, other) + 1) / (distance(before, other) + 1), other);
  else pan(now.x - before.x, now.y - before.y);
  dragged += distance(now, before);
  pointers.set(event.pointerId, now);
});
for (const ending of ["pointerup", "pointercancel"]) {
  window.addEventListener(ending, (event) => pointers.delete(event.pointerId));
}
diagram.addEventListener("wheel", (event) => {
  // In a notebook the wheel has to go on scrolling. A pinch on a touchpad counts as Ctrl.
  if (window.parent !== window && !event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 400)), { x: event.clientX, y: event.clientY });
}, { passive: false });

// Selecting: a weight selects the neuron that it feeds.

diagram.addEventListener("click", (event) => {
  if (dragged > 6) return;
  const { symbol, target } = event.target.closest(".symbol, .link")?.dataset ?? {};
  update({ selected: (symbol ?? target) === undefined ? null : Number(symbol ?? target) });
});
symbols.forEach((element, number) => {
  element.setAttribute("tabindex", 0);
  element.setAttribute("role", "button");
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter") update({ selected: number });
  });
});

// Controls

const actions = {
  first: () => goTo(0),
  back: () => goTo(state.step - 1),
  play: playOrPause,
  next: stepOn,
  last: () => goTo(lastStep),
  "zoom-in": () => zoom(1.4),
  "zoom-out": () => zoom(1 / 1.4),
  fit,
};
for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);

const keys = {
  Home: actions.first,
  ArrowLeft: actions.back,
  " ": actions.play,
  ArrowRight: actions.next,
  End: actions.last,
  "+": actions["zoom-in"],
  "=": actions["zoom-in"],
  "-": actions["zoom-out"],
  0: fit,
  Escape: () => update({ selected: null }),
};
const pans = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };

function controlsThatUse(key) {
  if (key === " ") return "button, select";
  return /^(Arrow|Home|End)/.test(key) ? "input, select, pre" : "select";
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches(controlsThatUse(event.key))) return;
  const action = event.shiftKey && pans[event.key] ? () => pan(...pans[event.key]) : keys[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

byId("step").max = lastStep;
byId("step").addEventListener("input", (event) => goTo(Number(event.target.value)));

byId("row").append(...data.rows.map((row) => new Option(row)));
byId("row").selectedIndex = state.row;
byId("row").addEventListener("change", (event) => update({ row: event.target.selectedIndex }));
byId("row-count").textContent = `of ${data.rowCount}` + (data.rows.length < data.rowCount ? ` (${data.rows.length} kept)` : "");
byId("row-choice").hidden = data.rowCount === 1;

byId("training").hidden = !byId("curve");
byId("scrubber").hidden = !data.iterations.length;
byId("no-parameters").hidden = data.iterations.length > 0;
byId("iteration").max = state.iteration;
byId("iteration").addEventListener("input", (event) => update({ iteration: Number(event.target.value) }));

update({});
