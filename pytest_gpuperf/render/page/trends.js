"use strict";
const METRIC_COLOURS = ["#9a6700", "#bf3989", "#0a7d8c", "#57606a"];
const byId = (id) => document.getElementById(id);
const shared = JSON.parse(byId("shared").textContent);
const rows = [...document.querySelectorAll("tbody tr")];
const link = (row) => "#" + encodeURIComponent(`${row.dataset.device}/${row.dataset.id}`);
// Plotly reads its labels as HTML.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const clipped = (text) => plain(text.length > 90 ? text.slice(0, 87) + "..." : text);
const median = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];
let current = rows.find((row) => link(row) === location.hash) ?? rows[0];

function filter() {
  const [kernel, device, prefix, search] = ["kernel", "device", "prefix", "search"].map((id) => byId(id).value);
  for (const row of rows) {
    const has = row.dataset;
    row.hidden = Boolean(
      (kernel && has.kernel !== kernel) ||
        (device && has.device !== device) ||
        (prefix && !has.prefixes.split(" ").includes(prefix)) ||
        !has.id.toLowerCase().includes(search.toLowerCase()),
    );
  }
  const shown = rows.filter((row) => !row.hidden);
  byId("shown").textContent = `${shown.length} of ${rows.length} benchmarks`;
  if (!shown.includes(current)) current = shown[0];
  draw();
}

function pointsOf(series) {
  const prefix = byId("prefix").value;
  const changes = new Map(series.baselines);
  let baseline = null;
  const points = series.runs.map((run, at) => {
    if (changes.has(at)) baseline = changes.get(at);
    return { x: shared.runs[run][0], prefix: shared.runs[run][1], time: series.times[at], baseline, at };
  });
  return points.filter((point) => !prefix || point.prefix === Number(prefix));
}

// A running median that does not reach across a step.
function levels(points, cuts) {
  const parts = points.map((point) => cuts.filter((cut) => cut <= point.x).length);
  return points.map((_, at) => {
    const first = Math.max(0, at - 10);
    return median(points.slice(first, at + 11).filter((_, i) => parts[first + i] === parts[at]).map((p) => p.time));
  });
}

function traces(series, points, scale, unit) {
  const axis = shared.axes[series.device];
  const x = points.map((point) => point.x);
  const level = levels(points, [...series.steps.map(([place]) => place), ...series.restarts]);
  const commit = (place) => `<b>${plain(axis[place][0])}</b> ${axis[place][2]}<br>${clipped(axis[place][1])}`;
  const edge = (sign) => level.map((time) => time * scale * Math.exp(sign * 2 * series.noise));
  const line = { x, mode: "lines", hoverinfo: "skip" };
  const marks = (name, found, symbol, color, size) => ({
    name,
    x: found.map(([place]) => place),
    y: found.map(([place]) => (level[x.findIndex((at) => at >= place)] ?? level.at(-1)) * scale),
    text: found.map(([place, words]) => `${name}: ${clipped(words)}<br>${commit(place)}`),
    mode: "markers",
    hoverinfo: "text",
    marker: { symbol, color, size, line: { width: 2, color } },
  });
  const changes = new Map(series.steps);
  const accepted = series.accepted.map(([at, why]) => [at, changes.has(at) ? `${why} (${changes.get(at)})` : why]);
  return [
    { ...line, y: edge(-1), line: { width: 0 }, showlegend: false },
    { ...line, y: edge(1), line: { width: 0 }, name: "noise band", fill: "tonexty", fillcolor: "#0969da26" },
    {
      name: series.counted ? "work" : "median",
      x,
      y: points.map((point) => point.time * scale),
      text: points.map((point) => `${(point.time * scale).toPrecision(4)} ${unit}<br>${commit(point.x)}`),
      mode: points.length > 300 ? "lines" : "lines+markers",
      hoverinfo: "text",
      line: { width: 1, color: "#0969da" },
      marker: { size: points.length > 200 ? 3 : 5 },
    },
    {
      ...line,
      name: "baseline",
      y: points.map((point) => point.baseline && point.baseline * scale),
      line: { color: "#1f2328", width: 1.5, dash: "dash", shape: "hv" },
    },
    marks("change point", series.steps, "diamond-open", "#cf222e", 15),
    marks("accepted", accepted, "star", "#1a7f37", 9),
    marks("new workload", series.restarts.map((place) => [place, "not comparable"]), "square-open", "#8250df", 12),
    ...Object.entries(series.metrics).map(([name, values], place) => ({
      name: clipped(name),
      x,
      y: points.map((point) => values[point.at]),
      yaxis: "y2",
      visible: place ? "legendonly" : true,
      mode: points.length > 300 ? "lines" : "lines+markers",
      hoverinfo: "y+name",
      line: { width: 1, dash: "dot", color: METRIC_COLOURS[place % METRIC_COLOURS.length] },
      marker: { size: 3 },
    })),
  ];
}

function draw() {
  for (const row of rows) row.ariaCurrent = row === current ? "true" : null;
  if (!window.Plotly) return;
  if (!current) {
    byId("title").textContent = "No benchmark matches";
    return Plotly.purge("chart");
  }
  const series = JSON.parse(byId(`series-${rows.indexOf(current)}`).textContent);
  const points = pointsOf(series);
  const axis = shared.axes[series.device];
  const units = [["ns", 1e9], ["us", 1e6], ["ms", 1e3]];
  const timeUnit = units.find(([, factor]) => series.times.at(-1) * factor < 1000) ?? ["s", 1];
  const [unit, scale] = series.counted ? ["", 1] : timeUnit;
  const ticks = [...axis.keys()].filter((place) => place % Math.ceil(axis.length / 8) === 0);
  byId("title").textContent = `${series.id} on ${series.device}`;
  const layout = {
    margin: { l: 60, r: 10, t: 30, b: 45 },
    font: { family: "system-ui, sans-serif" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: { align: "left" },
    xaxis: { tickvals: ticks, ticktext: ticks.map((at) => `${plain(axis[at][0])}<br>${axis[at][2]}`), zeroline: false },
    yaxis: { title: { text: series.counted ? "weighted work" : `time (${unit})` } },
    yaxis2: { title: { text: "metric" }, overlaying: "y", side: "right", showgrid: false, automargin: true },
  };
  const buttons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
  Plotly.react("chart", traces(series, points, scale, unit), layout, { responsive: true, displaylogo: false, modeBarButtons: buttons });
}

function choose(row) {
  current = row;
  history.replaceState(null, "", link(row));
  draw();
}

for (const row of rows) {
  row.onclick = () => choose(row);
  row.onkeydown = (event) => event.key === "Enter" && choose(row);
}
for (const control of document.querySelectorAll("nav select, nav input")) control.oninput = filter;
filter();
