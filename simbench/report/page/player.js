const CONFIG = { responsive: true, displaylogo: false, displayModeBar: false };
const CURSOR = { type: "line", yref: "paper", x0: 0, x1: 0, y0: 0, y1: 1, line: { color: "#1c2430", width: 1 } };
const { series } = run;
const plots = document.getElementById("plots");

function indexOfLeast(values) {
  return values.reduce((best, value, index) => (value < values[best] ? index : best), 0);
}

function timeOfLeast(values) {
  return series.time_s[indexOfLeast(values)];
}

function nearest(frames, time) {
  return indexOfLeast(frames.map((frame) => Math.abs(frame.time_s - time)));
}

function moveCursor(time) {
  if (plots.layout) Plotly.relayout(plots, { "shapes[0].x0": time, "shapes[0].x1": time });
}

function play(frames, draw, openingTime) {
  const [slider, button] = ["time", "play"].map((id) => document.getElementById(id));
  const show = (index) => { slider.value = index; draw(index); };
  let timer = null;
  if (frames.length) {
    slider.max = frames.length - 1;
    slider.addEventListener("input", () => show(slider.valueAsNumber));
    button.addEventListener("click", () => {
      clearInterval(timer);
      timer = timer ? null : setInterval(() => show((slider.valueAsNumber + 1) % frames.length), 150);
      button.textContent = timer ? "Pause" : "Play";
    });
    if (plots.on) plots.on("plotly_click", (event) => show(nearest(frames, event.points[0].x)));
    show(nearest(frames, openingTime));
  }
  document.body.classList.add("ready");
}
