// Small drawings of one unit.

const BLUE = "#0072b2";
const ORANGE = "#d55e00";
const ON_A_LOG_SCALE = ["frequency", "diameter", "contrast"];
const PLOT = { left: 38, right: 178, top: 10, bottom: 96, width: 196, height: 132 };

function tuningChart(axis, responses) {
  const scaled = ON_A_LOG_SCALE.includes(axis.name) ? Math.log : (point) => point;
  const [first, last] = [axis.points[0], axis.points.at(-1)];
  const middle = axis.points[Math.floor(axis.points.length / 2)];
  const peak = Math.max(...responses);
  const share = (point) => (scaled(point) - scaled(first)) / (scaled(last) - scaled(first));
  const x = (point) => PLOT.left + (PLOT.right - PLOT.left) * share(point);
  const y = (response) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * response) / (peak || 1);
  const corners = axis.points.map((point, index) => `${x(point)},${y(responses[index])}`);
  const text = (words, left, top, anchor) =>
    shape("text", { x: left, y: top, "text-anchor": anchor }, words);
  const brief = (value) => String(Number(value.toPrecision(value >= 100 ? 3 : 2)));
  const upright = { transform: "translate(26 54) rotate(-90)", "text-anchor": "middle" };
  return shape(
    "svg",
    { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `Response against ${axis.label}` },
    shape("path", { d: `M${PLOT.left},${PLOT.top}V${PLOT.bottom}H${PLOT.right}`, fill: "none", stroke: "#777" }),
    shape("polyline", { points: corners.join(" "), fill: "none", stroke: BLUE, "stroke-width": 2 }),
    [first, middle, last].map((point) => text(brief(point), x(point), PLOT.bottom + 13, "middle")),
    text(axis.label, (PLOT.left + PLOT.right) / 2, PLOT.bottom + 29, "middle"),
    text("0", PLOT.left - 4, PLOT.bottom + 2, "end"),
    text(peak >= 1e4 ? peak.toExponential(0) : brief(peak), PLOT.left - 4, PLOT.top + 5, "end"),
    shape("text", upright, "response"),
  );
}

function fieldChart(field) {
  const [height, width] = field.shape;
  const bars = (places, color) =>
    places.map(([column, row, degrees, strength]) => {
      const reach = field.sigma * strength;
      const across = reach * Math.cos((degrees * Math.PI) / 180);
      const up = reach * Math.sin((degrees * Math.PI) / 180);
      const d = `M${column - across},${row + up}L${column + across},${row - up}`;
      return shape("path", { d, stroke: color, "stroke-width": (width / 50) * strength });
    });
  return shape(
    "svg",
    { class: "square", viewBox: `-0.5 -0.5 ${width} ${height}`, role: "img", "aria-label": "Its receptive field" },
    shape("rect", { x: -0.5, y: -0.5, width, height, fill: "#f4f4f4" }),
    bars(field.inhibition, ORANGE),
    bars(field.excitation, "black"),
  );
}
