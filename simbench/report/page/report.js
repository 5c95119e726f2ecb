const SURFACES = {
  needle: ["Needle", "#35c2ff"], ilm: ["ILM", "#ff5a5a"], rpe: ["RPE", "#35d46a"], bm: ["BM", "#f0c020"],
  rnfl_gcl: ["RNFL/GCL", "#d98cff"], ipl_inl: ["IPL/INL", "#7fe0d0"], inl_opl: ["INL/OPL", "#ff9f5a"],
  opl_onl: ["OPL/ONL", "#8fa8ff"], is_os: ["IS/OS", "#ff8cc6"],
};
const CONFIG = { responsive: true, displaylogo: false, displayModeBar: false };
const { series, frames } = run;
const slider = document.getElementById("time");
const playButton = document.getElementById("play");

function drawScan(id, frame, xRange, yRange, title, showlegend) {
  const traces = Object.entries(SURFACES).filter(([key]) => key in frame.truth).flatMap(([key, [name, color]]) => [
    { name, x: frame.truth.x, y: frame.truth[key], mode: "lines", line: { color, width: 1 } },
    {
      name: `${name}, estimated`, x: frame.estimate.x, y: frame.estimate[key], showlegend: false,
      mode: "markers", marker: { color, size: showlegend ? 3 : 6, line: { color: "black", width: showlegend ? 0 : 1 } },
    },
  ]);
  const axis = { showgrid: false, zeroline: false, constrain: "domain" };
  Plotly.react(id, traces, {
    margin: { l: 50, r: 5, t: 30, b: 40 }, showlegend, plot_bgcolor: "black",
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { ...axis, range: xRange, title: { text: title } },
    yaxis: { ...axis, range: yRange, scaleanchor: frame.tip_mm ? "x" : undefined, title: { text: "depth, mm" } },
    images: [{
      source: frame.picture, xref: "x", yref: "y", x: 0, y: 0, sizex: frame.size_mm[0],
      sizey: frame.size_mm[1], sizing: "stretch", layer: "below",
    }],
  }, CONFIG);
}

function drawPlots() {
  const line = (name, key, color, yaxis, showlegend = true) => (
    { name, x: series.time_s, y: series[key], yaxis, showlegend, mode: "lines", line: { color, width: 1.5 } });
  const dots = (name, x, y, color, yaxis, showlegend = true) => (
    { name, x, y, yaxis, showlegend, mode: "markers", marker: { color, size: 3 } });
  const estimates = (yaxis, legend) => dots("estimated, to RPE", series.estimate_s, series.estimate_um, "#8a93a3", yaxis, legend);
  const target = run.target_above_rpe_um;
  const axis = (text, domain, more) => ({ title: { text }, domain, zerolinecolor: "#1c2430", ...more });
  const across = { type: "rect", xref: "paper", x0: 0, x1: 1, yref: "y2", layer: "below", line: { width: 0 } };
  return Plotly.newPlot("plots", [
    estimates("y", true), estimates("y2", false),
    line("true, to ILM", "ilm_gap_um", "#d43d3d", "y"),
    line("true, to RPE", "rpe_gap_um", "#17794a", "y"),
    line("true, to RPE", "rpe_gap_um", "#17794a", "y2", false),
    line("force at the tip", "force_mn", "#1f5fbf", "y3"),
    line("at the trocar", "trocar_force_mn", "#c77c1a", "y3"),
    dots("latency", series.latency_s, series.latency_ms, "#6b4bb8", "y4", false),
  ], {
    margin: { l: 65, r: 10, t: 30, b: 40 }, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { title: { text: "time, s" }, range: [0, run.duration_s], anchor: "y4" },
    yaxis: axis("tip above, µm", [0.72, 1]),
    yaxis2: axis("near the target, µm", [0.4, 0.69], { range: [-20, target + 50] }),
    yaxis3: axis("force, mN", [0.19, 0.37], { rangemode: "tozero" }),
    yaxis4: axis("latency, ms", [0, 0.16], { rangemode: "tozero" }),
    shapes: [
      { type: "line", yref: "paper", x0: 0, x1: 0, y0: 0, y1: 1, line: { color: "#1c2430", width: 1 } },
      { ...across, y0: target - run.zone_um / 2, y1: target + run.zone_um / 2, fillcolor: "#dcf3e4" },
      { ...across, y0: -1000, y1: 0, fillcolor: "#fdecea" },
    ],
  }, CONFIG);
}

function show(index) {
  const frame = frames[index];
  const [width, height] = frame.size_mm;
  slider.value = index;
  drawScan("scan", frame, [0, width], [height, 0], "along the scan, mm", true);
  if (!frame.tip_mm) {
    document.getElementById("clock").textContent = `${index + 1} of ${frames.length}`;
    document.getElementById("readout").textContent = `${frame.caption}. Lines are true, dots estimated.`;
    return;
  }
  const [x, y] = frame.tip_mm;
  const um = (value) => (value === null ? "unknown" : `${value.toFixed(1)} µm`);
  const [ilm, rpe, sigma] = frame.estimated_um;
  document.getElementById("clock").textContent = `${frame.time_s.toFixed(2)} s`;
  document.getElementById("readout").textContent = [
    `Controller: ${frame.phase || "no phase"}. Perception: ${frame.state}.`,
    `True (lines): ${um(frame.true_um[0])} to the ILM, ${um(frame.true_um[1])} to the RPE`,
    `Estimated (dots): ${um(ilm)} to the ILM, ${um(rpe)} to the RPE${sigma === null ? "" : `, SD ${um(sigma)}`}`,
  ].join("\n");
  drawScan("closeup", frame, [x - 0.35, x + 0.45], [y + 0.18, y - 0.22], "around the tip, mm", false);
  Plotly.relayout("plots", { "shapes[0].x0": frame.time_s, "shapes[0].x1": frame.time_s });
}

function nearestFrame(time) {
  const distances = frames.map((frame) => Math.abs(frame.time_s - time));
  return distances.indexOf(Math.min(...distances));
}

let timer = null;
function togglePlay() {
  clearInterval(timer);
  timer = timer ? null : setInterval(() => show((slider.valueAsNumber + 1) % frames.length), 100);
  playButton.textContent = timer ? "Pause" : "Play";
}

async function start() {
  let first = 0;
  if (series.time_s) {
    const plots = await drawPlots();
    plots.on("plotly_click", (event) => frames.length && show(nearestFrame(event.points[0].x)));
    // Open at the closest approach to the RPE, the moment that matters most.
    const gaps = series.rpe_gap_um;
    first = nearestFrame(series.time_s[gaps.indexOf(Math.min(...gaps))]);
  } else {
    document.body.classList.add("still");
  }
  if (frames.length) {
    slider.addEventListener("input", () => show(slider.valueAsNumber));
    playButton.addEventListener("click", togglePlay);
    show(first);
  }
  document.body.classList.add("ready");
}

start();
