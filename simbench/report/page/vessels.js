const MARKS = {
  outline: ["mask", { color: "#ffffff", size: 2 }],
  centreline: ["centreline", { color: "#35e0ff", size: 3 }],
  edges: ["tube", { color: "#ffe135", size: 3 }],
  hand: ["hand", { color: "#ff9f1a", size: 11, symbol: "circle-open", line: { width: 2 } }],
  tip: ["tip", { color: "#35ff6a", size: 11, symbol: "cross-thin-open", line: { width: 2 } }],
};
const [WITH, WITHOUT] = ["#17794a", "#e08a1e"];

function drawView(id, view, side) {
  const traces = Object.entries(MARKS).filter(([key]) => key in view.marks[side]).map(([key, [name, marker]]) => {
    const points = view.marks[side][key];
    return { name, x: points.map((p) => p[0]), y: points.map((p) => p[1]), mode: "markers", marker };
  });
  const [columns, rows] = view.size;
  const axis = { visible: false, constrain: "domain" };
  Plotly.react(id, traces, {
    margin: { l: 0, r: 0, t: 28, b: 0 }, plot_bgcolor: "black",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", bgcolor: "#39424f", font: { color: "white" }, title: { text: id } },
    xaxis: { ...axis, range: [-0.5, columns - 0.5] }, yaxis: { ...axis, range: [rows - 0.5, -0.5], scaleanchor: "x" },
    images: [{
      source: view.pictures[side], xref: "x", yref: "y", x: -0.5, y: -0.5, sizex: columns, sizey: rows,
      sizing: "stretch", layer: "below",
    }],
  }, CONFIG);
}

function drawDistances() {
  const safety = run.safety_um;
  const line = (name, key, color, yaxis, scale, offset = 0) => ({
    name, x: series.time_s, y: (series[key] || []).map((gap) => (gap === null ? null : (gap - offset) / scale)),
    yaxis, showlegend: yaxis === "y", mode: "lines", connectgaps: true, line: { color, width: 1.2 },
  });
  const past = (series.time_s || []).filter((time, index) => !series.within_travel[index]);
  const zone = { type: "rect", xref: "paper", x0: 0, x1: 1, layer: "below", line: { width: 0 }, fillcolor: "#fdecea" };
  return Plotly.newPlot(plots, [
    line("without the fixture", "free_gap_um", WITHOUT, "y", 1000),
    line("with it", "tip_gap_um", WITH, "y", 1000),
    line("with it", "tip_gap_um", WITH, "y2", 1, safety),
    { name: "past the travel", x: past, y: past.map(() => -90), yaxis: "y2", mode: "markers", marker: { color: "#b3261e", size: 4 } },
    { x: series.latency_s, y: series.latency_ms, yaxis: "y3", showlegend: false, mode: "markers", marker: { color: "#6b4bb8", size: 3 } },
  ], {
    margin: { l: 60, r: 10, t: 30, b: 40 }, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { title: { text: "time, s" }, range: [0, run.duration_s], anchor: "y3" },
    yaxis: { title: { text: "tip to the true vessel, mm" }, domain: [0.56, 1], rangemode: "tozero" },
    yaxis2: { title: { text: "beyond the zone, µm" }, domain: [0.2, 0.52], range: [-100, 300], zerolinecolor: "#1c2430" },
    yaxis3: { title: { text: "latency, ms" }, domain: [0, 0.16], rangemode: "tozero" },
    shapes: [CURSOR, { ...zone, y0: 0, y1: safety / 1000 }, { ...zone, yref: "y2", y0: -100, y1: 0 }],
  }, CONFIG);
}

function drawPaths() {
  const path = (name, key, color) => ({
    type: "scatter3d", mode: "lines", name, line: { color, width: 3 },
    x: series[`${key}_x_mm`], y: series[`${key}_y_mm`], z: series[`${key}_z_mm`],
  });
  const [[x, y, z], [i, j, k]] = [run.clay.vertices_mm, run.clay.faces];
  const axis = (name) => ({ title: { text: `${name}, mm` } });
  return Plotly.newPlot("paths", [
    { type: "mesh3d", x, y, z, i, j, k, color: "#b5476b", hoverinfo: "skip" },
    path("without the fixture", "free_tip", WITHOUT), path("with it", "tip", WITH),
  ], {
    margin: { l: 0, r: 0, t: 30, b: 0 }, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    scene: { aspectmode: "data", xaxis: axis("x"), yaxis: axis("y"), zaxis: axis("z"), camera: { eye: { x: 0.5, y: -1.7, z: 1.6 } } },
  }, CONFIG);
}

function show(index) {
  const view = run.views[index];
  ["left", "right"].forEach((id, side) => drawView(id, view, side));
  document.getElementById("clock").textContent = `${view.time_s.toFixed(2)} s`;
  document.getElementById("readout").textContent = view.caption || "The overlays are what the algorithms believe.";
  moveCursor(view.time_s);
}

async function start() {
  await drawDistances();
  if (run.clay) await drawPaths();
  play(run.views, show, series.time_s ? timeOfLeast(series.tip_gap_um) : 0);
}

start();
