const options = { displayModeBar: false, responsive: true };
const margin = { l: 50, r: 15, t: 30, b: 45 };
// Plotly reads tags in its labels.
const inert = (value) =>
  (typeof value === "string" ? value : JSON.stringify(value)).replaceAll("&", "&amp;").replaceAll("<", "&lt;");

// All the boxes first, so that each plot is drawn at its final width.
const boxes = histograms.map(() => document.getElementById("histograms").appendChild(document.createElement("div")));
histograms.forEach(({ name, edges, counts, bounds }, index) => {
  const x = edges.slice(1).map((edge, bin) => (edge + edges[bin]) / 2);
  const bars = counts.map(([kind, y]) => ({
    type: "bar", name: kind, x, y, marker: { color: kind === "passed" ? "#17794a" : "#b3261e" },
  }));
  const shapes = bounds.map((at) => ({
    type: "line", x0: at, x1: at, yref: "paper", y0: 0, y1: 1, line: { dash: "dash", width: 1.5 },
  }));
  const title = { text: name, font: { size: 14 } };
  Plotly.newPlot(boxes[index], bars, { title, shapes, margin, barmode: "stack", bargap: 0, showlegend: false }, options);
});

if (swept.length) {
  // The first setting runs along the axis, with a line for each combination of the others.
  const numeric = points.every(([values]) => typeof values[0] === "number");
  const lines = new Map();
  for (const [values, rate, bound] of points) {
    const name = values.slice(1).map((value, k) => `${inert(swept[k + 1])}=${inert(value)}`).join(", ");
    if (!lines.has(name)) {
      const error_y = { symmetric: false, array: [], arrayminus: [] };
      lines.set(name, { name, x: [], y: [], error_y, mode: numeric ? "lines+markers" : "markers" });
    }
    const line = lines.get(name);
    line.x.push(numeric ? values[0] : inert(values[0]));
    line.y.push(100 * rate);
    line.error_y.array.push(100 * (bound - rate));
    line.error_y.arrayminus.push(0);
  }
  const xaxis = { title: { text: inert(swept[0]) }, type: numeric ? "linear" : "category", automargin: true };
  const yaxis = { title: { text: "% not passed, and its 95% bound" }, rangemode: "tozero" };
  Plotly.newPlot("sweep", [...lines.values()], { xaxis, yaxis, margin }, options);
}
document.body.classList.add("ready");
