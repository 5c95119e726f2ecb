const SURFACES = {
  needle: ["Needle", "#35c2ff"], ilm: ["ILM", "#ff5a5a"], rpe: ["RPE", "#35d46a"], bm: ["BM", "#f0c020"],
  rnfl_gcl: ["RNFL/GCL", "#d98cff"], ipl_inl: ["IPL/INL", "#7fe0d0"], inl_opl: ["INL/OPL", "#ff9f5a"],
  opl_onl: ["OPL/ONL", "#8fa8ff"], is_os: ["IS/OS", "#ff8cc6"],
};
const { frames } = run;

function drawScan(id, frame, xRange, yRange, title, showlegend) {
  const traces = Object.entries(SURFACES).filter(([key]) => key in frame.truth || key in frame.estimate).flatMap(([key, [name, color]]) => [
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
      CURSOR,
      { ...across, y0: target - run.zone_um / 2, y1: target + run.zone_um / 2, fillcolor: "#dcf3e4" },
      { ...across, y0: -1000, y1: 0, fillcolor: "#fdecea" },
    ],
  }, CONFIG);
}

function show(index) {
  const frame = frames[index];
  const [width, height] = frame.size_mm;
  drawScan("scan", frame, [0, width], [height, 0], "along the scan, mm", true);
  if (frame.caption) {
    document.getElementById("clock").textContent = `${index + 1} of ${frames.length}`;
    document.getElementById("readout").textContent = `${frame.caption}. Lines are true, dots estimated.`;
    return;
  }
  const [x, y] = frame.tip_mm || [width / 2, height / 2];
  const um = (value) => (value === null ? "unknown" : `${value.toFixed(1)} µm`);
  const [ilm, rpe, sigma] = frame.estimated_um;
  document.getElementById("clock").textContent = `${frame.time_s.toFixed(2)} s`;
  document.getElementById("readout").textContent = [
    `Controller: ${frame.phase || "no phase"}. Perception: ${frame.state}.`,
    `True (lines): ${um(frame.true_um[0])} to the ILM, ${um(frame.true_um[1])} to the RPE`,
    `Estimated (dots): ${um(ilm)} to the ILM, ${um(rpe)} to the RPE${sigma === null ? "" : `, SD ${um(sigma)}`}`,
  ].join("\n");
  drawScan("closeup", frame, [x - 0.35, x + 0.45], [y + 0.18, y - 0.22], "around the tip, mm", false);
  moveCursor(frame.time_s);
  if (run.views.length) {
    const [view, above] = [run.views[nearest(run.views, frame.time_s)], document.getElementById("above")];
    above.hidden = false;
    above.querySelector("img").src = view.pictures[0];
    above.querySelector("figcaption").textContent = `From above, at ${view.time_s.toFixed(1)} s`;
  }
}

async function start() {
  let opening = 0;
  if (series.time_s || series.estimate_s) await drawPlots();
  else document.body.classList.add("still");
  // Open at the closest approach to the RPE, the moment that matters most.
  if (series.time_s) opening = timeOfLeast(series.rpe_gap_um);
  play(frames, show, opening);
}

start();
