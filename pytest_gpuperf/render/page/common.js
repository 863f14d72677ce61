"use strict";
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads some HTML in its labels.
const plain = (text) => String(text).replace(/[&<>]/g, (found) => `&#${found.charCodeAt(0)};`);
const onNewColours = (redraw) => matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);

// The toolbar has the top margin to itself, and the legend lies under the axis.
function plot(element, traces, layout) {
  const axes = ["xaxis", "yaxis", "yaxis2"].filter((name) => name in layout);
  const lines = { gridcolor: colour("line"), zerolinecolor: colour("line"), automargin: true };
  const whole = {
    margin: { l: 10, r: 10, t: 30, b: 10 },
    font: { family: "system-ui, sans-serif", color: colour("text") },
    paper_bgcolor: colour("page"),
    plot_bgcolor: colour("page"),
    legend: { orientation: "h", x: 0, yref: "container", y: 0, yanchor: "bottom" },
    hoverlabel: { align: "left", bgcolor: colour("panel"), font: { color: colour("text") } },
    ...layout,
    ...Object.fromEntries(axes.map((name) => [name, { ...lines, ...layout[name] }])),
  };
  const modeBarButtons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
  return Plotly.react(element, traces, whole, { responsive: true, displaylogo: false, modeBarButtons });
}
