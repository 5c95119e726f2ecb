const INDEX = "signal strength index";
const DENSITY = "vessel density, %";

function scatter(title, [xKey, xTitle], [yKey, yTitle], rows = () => true) {
  const box = document.getElementById("figures").appendChild(document.createElement("div"));
  const column = (key) => series[key].filter((_, row) => rows(row));
  const points = {
    x: column(xKey), y: column(yKey), text: column("eye").map((eye) => `eye ${eye + 1}`),
    mode: "markers", marker: { color: "#1f5fbf", size: 7, opacity: 0.7 },
  };
  return Plotly.newPlot(box, [points], {
    title: { text: title, font: { size: 15 } }, margin: { l: 60, r: 15, t: 45, b: 45 },
    xaxis: { title: { text: xTitle } }, yaxis: { title: { text: yTitle }, rangemode: "tozero" },
  }, CONFIG);
}

function drawPlots() {
  if (!run.filtered) {
    return [
      scatter("Shadow area", ["shadowed_pct", "true, %"], ["marked_pct", "marked, %"]),
      scatter("Vessel density outside shadows", ["true_density_pct", "true, %"], ["density_after_pct", "measured, %"]),
    ];
  }
  const index = ["signal_strength_index", INDEX];
  const titled = (text, name) => (run.metrics[name] === null ? text : `${text}: r = ${run.metrics[name].toFixed(2)}`);
  return [
    scatter(titled("A. No filter", "density_r_clear"), index, ["density_before_pct", DENSITY], (row) => series.least_loss_db[row] < 0.01),
    scatter(titled("B. All scans", "density_r_before"), index, ["density_before_pct", DENSITY]),
    scatter(titled("C. Shadows excluded", "density_r_after"), index, ["density_after_pct", DENSITY]),
    scatter(titled("D. Shadow area", "shadow_area_r"), index, ["marked_pct", "marked, %"]),
  ];
}

function show(index) {
  const view = run.views[index];
  document.getElementById("enface").src = view.pictures[0];
  document.getElementById("readout").textContent = view.caption;
  document.getElementById("clock").textContent = `${index + 1} of ${run.views.length}`;
}

Promise.all(series.eye ? drawPlots() : []).then(() => play(run.views, show, 0));
