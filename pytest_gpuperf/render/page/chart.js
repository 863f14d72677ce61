// The chart of one benchmark.
const METRIC_COLOURS = ["amber", "pink", "teal", "quiet"];
const UNITS = {
  time: [["ns", 1e9], ["us", 1e6], ["ms", 1e3], ["s", 1]],
  memory: [["B", 1], ["KiB", 2 ** -10], ["MiB", 2 ** -20], ["GiB", 2 ** -30]],
  work: [["weighted", 1]],
};
const clipped = (text) => plain(text.length > 90 ? text.slice(0, 87) + "..." : text);
const median = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];

// What seldom changes is stored only where it does.
function spread(changes, length) {
  const values = new Array(length);
  for (const [number, [at, value]] of changes.entries()) values.fill(value, at, changes[number + 1]?.[0]);
  return values;
}

function pointsOf(series, figure, prefix) {
  const runs = series.runs.flatMap(([first, count]) => Array.from({ length: count }, (_, at) => first + at));
  const values = figure === "time" ? series.time : spread(series[figure], runs.length);
  const baselines = spread(series.baselines, runs.length);
  const points = runs.map((run, at) => {
    return { x: shared.runs[run][0], prefix: shared.runs[run][1], value: values[at], baseline: baselines[at], at };
  });
  return points.filter((point) => point.value !== null && (!prefix || point.prefix === Number(prefix)));
}

// A running median that does not reach across a step.
function levels(points, cuts) {
  const parts = points.map((point) => cuts.filter((cut) => cut <= point.x).length);
  return points.map((_, at) => {
    const first = Math.max(0, at - 10);
    return median(points.slice(first, at + 11).filter((_, i) => parts[first + i] === parts[at]).map((p) => p.value));
  });
}

function traces(series, points, figure, scale, unit) {
  const axis = shared.axes[series.device];
  const x = points.map((point) => point.x);
  const level = levels(points, [...series.steps.map(([place]) => place), ...series.restarts]);
  const heights = figure === "time" ? level : points.map((point) => point.value);
  const commit = (place) => `<b>${plain(axis[place][0])}</b> ${axis[place][2]}<br>${clipped(axis[place][1])}`;
  const edge = (sign) => level.map((time) => time * scale * Math.exp(sign * 2 * series.noise));
  const line = { x, mode: "lines", hoverinfo: "skip" };
  const marks = (name, found, symbol, color, size) => ({
    name,
    x: found.map(([place]) => place),
    y: found.map(([place]) => (heights[x.findIndex((at) => at >= place)] ?? heights.at(-1)) * scale),
    text: found.map(([place, words]) => `${name}: ${clipped(words)}<br>${commit(place)}`),
    mode: "markers",
    hoverinfo: "text",
    marker: { symbol, color, size, line: { width: 2, color } },
  });
  const changes = new Map(series.steps);
  const accepted = series.accepted.map(([at, why]) => [at, changes.has(at) ? `${why} (${changes.get(at)})` : why]);
  const isMain = figure === series.main;
  const band = [
    { ...line, y: edge(-1), line: { width: 0 }, showlegend: false },
    { ...line, y: edge(1), line: { width: 0 }, name: "noise band", fill: "tonexty", fillcolor: `${colour("blue")}26` },
  ];
  const baseline = {
    ...line,
    name: "baseline",
    y: points.map((point) => point.baseline && point.baseline * scale),
    line: { color: colour("text"), width: 1.5, dash: "dash", shape: "hv" },
  };
  return [
    ...(figure === "time" ? band : []),
    {
      name: figure === "time" ? "median" : figure,
      x,
      y: points.map((point) => point.value * scale),
      text: points.map((point) => `${(point.value * scale).toPrecision(4)} ${unit}<br>${commit(point.x)}`),
      mode: points.length > 300 ? "lines" : "lines+markers",
      hoverinfo: "text",
      line: { width: 1, color: colour("blue") },
      marker: { size: points.length > 200 ? 3 : 5 },
    },
    ...(isMain ? [baseline, marks("change point", series.steps, "diamond-open", colour("red"), 15)] : []),
    marks("accepted", accepted, "star", colour("green"), 9),
    marks("new workload", series.restarts.map((place) => [place, "not comparable"]), "square-open", colour("purple"), 12),
    ...Object.entries(series.metrics).map(([name, values], place) => ({
      name: clipped(name),
      x,
      y: points.map((point) => values[point.at]),
      yaxis: "y2",
      visible: place ? "legendonly" : true,
      mode: points.length > 300 ? "lines" : "lines+markers",
      hoverinfo: "y+name",
      line: { width: 1, dash: "dot", color: colour(METRIC_COLOURS[place % METRIC_COLOURS.length]) },
      marker: { size: 3 },
    })),
  ];
}

function drawChart(element, series, figure, prefix) {
  const points = pointsOf(series, figure, prefix);
  const axis = shared.axes[series.device];
  const [unit, scale] = UNITS[figure].find(([, factor]) => points.at(-1)?.value * factor < 1000) ?? UNITS[figure].at(-1);
  const ticks = [...axis.keys()].filter((place) => place % Math.ceil(axis.length / (element.clientWidth / 150)) === 0);
  plot(element, traces(series, points, figure, scale, unit), {
    xaxis: { tickvals: ticks, ticktext: ticks.map((at) => `${plain(axis[at][0])}<br>${axis[at][2]}`), zeroline: false },
    yaxis: { title: { text: `${figure} (${unit})` } },
    yaxis2: { title: { text: "metric" }, overlaying: "y", side: "right", showgrid: false },
  });
}
