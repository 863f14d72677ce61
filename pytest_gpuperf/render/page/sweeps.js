const COLOURS = ["blue", "red", "green", "amber", "purple", "pink", "teal", "quiet"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const FIGURES = ["time", "speedup", "TFLOP/s", "GB/s", "memory"];
const POWERS = { time: 1, speedup: -1, "TFLOP/s": -1, "GB/s": -1 };
const AXES = { time: { title: { text: "seconds" }, tickformat: ".3~s" }, memory: { title: { text: "bytes" }, tickformat: ".3~s" } };

const distinct = values => [...new Set(values)];
const spansMuch = values => values.every(value => value > 0) && Math.max(...values) >= 8 * Math.min(...values);

// The ends of an error bar, as multiples of the figure. `spread` has those of the time.
const bar = (figure, spread) => spread.map(each => each ** (POWERS[figure] ?? 0)).sort((one, other) => one - other);

function draw(section, { parameters, labels, columns, points }) {
  const [figure, place] = [section.querySelector(".y").value, section.querySelector(".x").selectedIndex];
  const label = (at, value) => new Map(labels[at]).get(value) ?? String(value);
  const lines = new Map();
  for (const [column, values, figures, spread] of points.filter(point => figure in point[2])) {
    const rest = values.flatMap((value, at) => (at === place ? [] : [`${parameters[at]}=${label(at, value)}`])).join(", ");
    const [heading, implementation, run] = columns[column];
    const name = [heading === "time" ? "" : heading, rest].filter(Boolean).join(", ");
    if (!lines.has(name)) lines.set(name, { implementation, run, rest, pairs: [] });
    lines.get(name).pairs.push([place < 0 ? heading : values[place], figures[figure], ...bar(figure, spread)]);
  }
  const all = [...lines.values()];
  const xs = distinct(all.flatMap(line => line.pairs.map(pair => pair[0])));
  const isNumeric = xs.every(value => typeof value === "number");
  const byImplementation = distinct(columns.map(column => column[1])).length > 1;
  const colourOf = line => (byImplementation ? line.implementation : line.rest);
  const dashOf = line => (byImplementation ? `${line.run} ${line.rest}` : line.run);
  const [colours, dashes] = [byImplementation ? distinct(columns.map(column => column[1])) : distinct(all.map(colourOf)), distinct(all.map(dashOf))];
  const traces = [...lines].map(([name, line]) => {
    if (isNumeric) line.pairs.sort((one, other) => one[0] - other[0]);
    const color = colour(COLOURS[colours.indexOf(colourOf(line)) % COLOURS.length]);
    const [below, above] = [2, 3].map(at => line.pairs.map(pair => Math.abs(pair[1] * (pair[at] - 1))));
    return {
      name: plain(name), type: isNumeric ? "scatter" : "bar", mode: "lines+markers",
      x: line.pairs.map(pair => (isNumeric ? pair[0] : plain(label(place, pair[0])))), y: line.pairs.map(pair => pair[1]),
      line: { color, dash: DASHES[dashes.indexOf(dashOf(line)) % DASHES.length] }, marker: isNumeric || all.length <= colours.length ? { color } : {},
      error_y: { array: above, arrayminus: below, visible: figure in POWERS, thickness: 1, width: 3, color: isNumeric ? color : colour("text") },
    };
  });
  const isLog = section.querySelector(".log").checked;
  plot(section.querySelector(".chart"), traces, {
    hovermode: "x unified", showlegend: traces.length > 1 && traces.length <= 16,
    xaxis: {
      title: { text: plain(parameters[place] ?? "") }, type: !isNumeric ? "category" : spansMuch(xs) ? "log" : "linear",
      ...(isNumeric && xs.length <= 16 ? { tickvals: xs, ticktext: xs.map(value => plain(label(place, value))) } : {}),
    },
    yaxis: { title: { text: plain(figure) }, type: isLog ? "log" : "linear", rangemode: "tozero", dtick: isLog ? "D2" : undefined, minorloglabels: "complete", ...(Object.hasOwn(AXES, figure) ? AXES[figure] : {}) },
  });
}

function begin(section) {
  const data = JSON.parse(section.querySelector("script").textContent);
  const [y, x, log] = [".y", ".x", ".log"].map(name => section.querySelector(name));
  const present = distinct(data.points.flatMap(point => Object.keys(point[2])));
  for (const name of distinct([...FIGURES, ...present]).filter(name => present.includes(name))) y.add(new Option(name, name));
  for (const name of data.parameters) x.add(new Option(name));
  x.parentElement.hidden = !data.parameters.length;
  const worth = data.parameters.map((_, at) => {
    const values = distinct(data.points.map(point => point[1][at]));
    return values.length + (values.every(value => typeof value === "number") ? 1e6 : 0);
  });
  x.selectedIndex = worth.indexOf(Math.max(...worth));
  const rescale = () => { log.checked = spansMuch(data.points.flatMap(point => point[2][y.value] ?? [])); };
  y.addEventListener("change", rescale);
  section.addEventListener("change", () => draw(section, data));
  onNewColours(() => draw(section, data));
  rescale();
  draw(section, data);
}

// Each plot is drawn when it first comes into view.
const sections = [...document.querySelectorAll("section")];
const watcher = new IntersectionObserver(entries => {
  for (const { target } of entries.filter(entry => entry.isIntersecting)) {
    watcher.unobserve(target);
    begin(target);
  }
});
sections.forEach(section => watcher.observe(section));
document.getElementById("search").addEventListener("input", ({ target }) => {
  for (const section of sections) section.hidden = !section.querySelector("h2").textContent.toLowerCase().includes(target.value.toLowerCase());
});
