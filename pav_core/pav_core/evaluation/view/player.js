// Filters the table and plays an episode. It draws no chart: it shows those of the page and moves a cursor.
"use strict";

const find = (selector, root = document) => root.querySelector(selector);
const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const rows = findAll(".episodes tbody tr");
const filters = findAll("[data-filters]");
const cell = (row, column) => find(`[data-column="${column}"]`, row).textContent;
const loaded = new Promise((done) => addEventListener("DOMContentLoaded", done));
let player = null;
let listScroll = 0;

function applyFilters() {
  const active = filters.filter((select) => select.selectedIndex > 0);
  for (const row of rows) {
    row.hidden = active.some((select) => cell(row, select.dataset.filters) !== select.value);
  }
  const shown = rows.filter((row) => !row.hidden);
  const successes = shown.filter((row) => cell(row, "outcome") === "success").length;
  find("#count").textContent = `${shown.length} of ${rows.length} episodes, ${successes} successful`;
}

function placeCursor(svg, step) {
  const [left, top, right, bottom, first, last] = svg.dataset.track.split(" ").map(Number);
  let cursor = find(".cursor", svg);
  if (!cursor) {
    cursor = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    cursor.classList.add("cursor");
  }
  const x = left + ((right - left) * (step - first)) / (last - first);
  cursor.setAttribute("d", step >= first && step <= last ? `M${x} ${top}V${bottom}` : "");
}

function stepUnder(svg, event) {
  const [left, , right, , first, last] = svg.dataset.track.split(" ").map(Number);
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  return Math.round(first + ((last - first) * (x - left)) / (right - left));
}

class Player {
  constructor(root) {
    const { steps, rate, queries } = find(".transport", root).dataset;
    Object.assign(this, { root, steps: +steps, rate: +rate, step: 0, animation: 0 });
    this.stops = [0, ...queries.split(" ").map(Number), this.steps];
    this.panels = findAll("[data-shows]", root).map((element) => ({
      element,
      templates: findAll(`template[data-kind="${element.dataset.shows}"]`, root),
      shown: null,
    }));
    find(".play", root).onclick = () => this.toggle();
    find(".earlier", root).onclick = () => this.skip(-1);
    find(".later", root).onclick = () => this.skip(1);
    for (const button of findAll("[data-seek]", root)) button.onclick = () => this.seek(+button.dataset.seek);
    const timeline = find(".timeline svg", root);
    timeline.onpointerdown = (event) => {
      timeline.setPointerCapture(event.pointerId);
      this.seek(stepUnder(timeline, event));
    };
    timeline.onpointermove = (event) => {
      if (timeline.hasPointerCapture(event.pointerId)) this.seek(stepUnder(timeline, event));
    };
    this.show(0);
  }

  show(step) {
    this.step = Math.min(Math.max(step, 0), this.steps);
    for (const panel of this.panels) {
      const due = panel.templates.findLast((one) => +one.dataset.step <= this.step) ?? panel.templates[0];
      if (due && due !== panel.shown) panel.element.replaceChildren(due.content.cloneNode(true));
      panel.shown = due;
    }
    for (const svg of findAll("svg[data-track]", this.root)) placeCursor(svg, this.step);
    const whole = Math.floor(this.step);
    find(".clock", this.root).textContent = `step ${whole} of ${this.steps} · ${(whole / this.rate).toFixed(1)} s`;
  }

  seek(step) {
    this.pause();
    this.show(step);
  }

  skip(direction) {
    const later = this.stops.find((stop) => stop > this.step);
    const earlier = this.stops.findLast((stop) => stop < this.step);
    this.seek((direction > 0 ? later : earlier) ?? this.step);
  }

  pause() {
    cancelAnimationFrame(this.animation);
    this.animation = 0;
    find(".play", this.root).textContent = "Play";
  }

  toggle() {
    if (this.animation) return this.pause();
    if (this.step >= this.steps) this.show(0);
    find(".play", this.root).textContent = "Pause";
    let before = null;
    const advance = (now) => {
      this.show(this.step + ((now - (before ?? now)) / 1000) * this.rate * find(".speed", this.root).value);
      before = now;
      if (this.step >= this.steps) this.pause();
      else this.animation = requestAnimationFrame(advance);
    };
    this.animation = requestAnimationFrame(advance);
  }
}

function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function linkNeighbours(row) {
  const shown = rows.filter((one) => !one.hidden || one === row);
  for (const [id, offset] of [["#previous", -1], ["#next", 1]]) {
    const neighbour = shown[shown.indexOf(row) + offset];
    if (neighbour) find(id).href = `#${neighbour.dataset.index}`;
    else find(id).removeAttribute("href");
  }
}

async function route() {
  await loaded; // The table shows before the episodes have been read.
  const hash = location.hash;
  const row = rows.length === 1 ? rows[0] : rows.find((one) => `#${one.dataset.index}` === hash);
  const packed = row && document.getElementById(`packed-${row.dataset.index}`);
  const html = packed && (await unpack(packed.firstChild.data));
  if (hash !== location.hash) return;
  player?.pause();
  player = null;
  if (!find("#list").hidden) listScroll = scrollY;
  find("#list").hidden = Boolean(row);
  find("#player").hidden = !row;
  find("nav").hidden = rows.length === 1;
  scrollTo(0, row ? 0 : listScroll);
  if (!row) return;
  linkNeighbours(row);
  const root = find("#episode");
  root.dataset.index = row.dataset.index;
  if (html) {
    root.innerHTML = html; // Escaped when the page was written.
    player = new Player(root);
  } else {
    root.innerHTML = '<h1></h1><p class="left-out"></p>';
    find("h1", root).textContent = find("a", row).textContent;
    find("p", root).textContent = `This episode is not in the page. Run: pav view ${row.dataset.bag} --out episode.html`;
  }
}

for (const select of filters) {
  const values = new Set(rows.map((row) => cell(row, select.dataset.filters)));
  const sorted = [...values].sort((one, other) => one.localeCompare(other, "en", { numeric: true }));
  select.append(...sorted.map((value) => new Option(value, value)));
  select.onchange = applyFilters;
}
applyFilters();
find(".episodes tbody").onclick = (event) => {
  const row = event.target.closest("tr");
  if (row && !event.target.closest("a") && getSelection().isCollapsed) location.hash = row.dataset.index;
};
addEventListener("keydown", (event) => {
  if (find("#player").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches?.("select") || (event.key === " " && event.target.matches?.("button"))) return;
  const action = {
    " ": () => player?.toggle(),
    ArrowLeft: () => (event.shiftKey ? player?.seek(Math.ceil(player.step) - 1) : player?.skip(-1)),
    ArrowRight: () => (event.shiftKey ? player?.seek(Math.floor(player.step) + 1) : player?.skip(1)),
    p: () => find("#previous").click(),
    n: () => find("#next").click(),
    Escape: () => find("#back").click(),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("hashchange", route);
loaded.then(() => {
  for (const row of rows) row.classList.toggle("absent", !document.getElementById(`packed-${row.dataset.index}`));
  route();
});
