// The table of recorded neurons, and the view of one.

const ROWS_AT_FIRST = 100;
const FRAME = { left: 52, right: 250, top: 10, bottom: 208, width: 266, height: 246 };
const viewed = data.results.find((result) => result.isViewed);
const ceiling = data.ceiling ? [{ label: "noise ceiling", scores: data.ceiling }] : [];
const columns = [...data.results.filter((result) => result.isSummary), ...ceiling];
const plotted = [...data.results, ...ceiling];
const neurons = [...data.names.keys()];
const choice = {
  sort: viewed,
  descending: true,
  shown: ROWS_AT_FIRST,
  search: "",
  x: plotted.find((each) => each.label === "Gabor bank") ?? plotted.at(-1),
  y: viewed,
};

const fixed = (value) => (value === null ? "" : value.toFixed(3));
const addressOfNeuron = (neuron) => `#neuron-${neuron}`;
const note = (...words) => element("p", { class: "note" }, words);

// Neurons without a score come last.
function inOrder() {
  const { scores } = choice.sort;
  const sign = choice.descending ? -1 : 1;
  const isMissing = (neuron) => scores[neuron] === null;
  return [...neurons].sort((a, b) => isMissing(a) - isMissing(b) || sign * (scores[a] - scores[b]));
}

function ticksWithin(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 5.01);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * step).toPrecision(6)));
}

// Both axes have one scale, so that the diagonal marks equality. A point may have a link and a name.
function scatterPlot(points, xLabel, yLabel, kind) {
  const values = points.flatMap(({ x, y }) => [x, y]);
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const margin = 0.04 * (most - least || 1);
  const [low, high] = [least - margin, most + margin];
  const x = (value) => FRAME.left + ((FRAME.right - FRAME.left) * (value - low)) / (high - low);
  const y = (value) => FRAME.bottom - ((FRAME.bottom - FRAME.top) * (value - low)) / (high - low);
  const text = (words, place, anchor = "middle") => shape("text", { ...place, "text-anchor": anchor }, words);
  const dots = points.map((point) => {
    const dot = shape("circle", { cx: x(point.x), cy: y(point.y), r: point.href ? 2.5 : 1.8 });
    return point.href ? shape("a", { href: point.href, tabindex: -1 }, shape("title", {}, point.name), dot) : dot;
  });
  return shape(
    "svg",
    { class: kind, viewBox: `0 0 ${FRAME.width} ${FRAME.height}`, role: "img", "aria-label": `${yLabel} against ${xLabel}` },
    shape("path", { d: `M${FRAME.left},${FRAME.top}V${FRAME.bottom}H${FRAME.right}`, fill: "none", stroke: "#777" }),
    shape("path", { d: `M${FRAME.left},${FRAME.bottom}L${FRAME.right},${FRAME.top}`, stroke: "#ccc" }),
    ticksWithin(low, high).map((tick) => [
      text(String(tick), { x: x(tick), y: FRAME.bottom + 14 }),
      text(String(tick), { x: FRAME.left - 5, y: y(tick) + 4 }, "end"),
    ]),
    text(xLabel, { x: (FRAME.left + FRAME.right) / 2, y: FRAME.bottom + 32 }),
    text(yLabel, { transform: `translate(12 ${(FRAME.top + FRAME.bottom) / 2}) rotate(-90)` }),
    dots,
  );
}

function plotOfNeurons() {
  const points = neurons
    .map((n) => ({ x: choice.x.scores[n], y: choice.y.scores[n], href: addressOfNeuron(n), name: data.names[n] }))
    .filter(({ x, y }) => x !== null && y !== null);
  return scatterPlot(points, choice.x.label, choice.y.label, "scatter large");
}

function tableOfNeurons(listed, sortBy) {
  const order = choice.descending ? "descending" : "ascending";
  const headings = columns.map((column, place) =>
    element(
      "th",
      { scope: "col", "aria-sort": column === choice.sort ? order : undefined },
      element("button", { id: `by-${place}`, click: () => sortBy(column, `by-${place}`) }, column.label),
    ),
  );
  const rows = listed.map((neuron) => {
    const field = data.details[neuron]?.field;
    const picture = field && element("img", { class: "thumbnail", src: field, alt: "" });
    const link = element("a", { href: addressOfNeuron(neuron) }, picture, data.names[neuron]);
    const cells = columns.map(({ scores }) => element("td", {}, fixed(scores[neuron])));
    return element("tr", {}, element("th", { scope: "row" }, link), cells);
  });
  const head = element("tr", {}, element("th", { scope: "col" }, "Neuron and its field"), headings);
  return element("table", {}, element("thead", {}, head), element("tbody", {}, rows));
}

function drawNeurons(view) {
  const [plot, rows] = [element("div"), element("div", { class: "scrolls" })];
  const more = element("button", { click: () => change({ shown: Infinity }) }, "Show them all");

  function change(changes) {
    Object.assign(choice, changes);
    const matches = (neuron) => data.names[neuron].toLowerCase().includes(choice.search.toLowerCase());
    const listed = inOrder().filter(matches);
    plot.replaceChildren(plotOfNeurons());
    rows.replaceChildren(tableOfNeurons(listed.slice(0, choice.shown), sortBy));
    more.hidden = listed.length <= choice.shown;
  }
  function sortBy(column, focused) {
    change({ sort: column, descending: column !== choice.sort || !choice.descending });
    document.getElementById(focused).focus();
  }
  const options = plotted.map(({ label }, place) => [place, label]);
  const axisMenu = (axis, label) =>
    menu(`axis-${axis}`, label, options, plotted.indexOf(choice[axis]), (place) => change({ [axis]: plotted[place] }));
  const search = { type: "search", value: choice.search, input: (event) => change({ search: event.target.value }) };

  view.replaceChildren(
    element("h2", { tabindex: -1 }, "Neurons"),
    note("Each number is a correlation on held-out images. Choose a dot or a name to open that neuron, or a heading to sort by it."),
    element("div", { class: "controls" }, axisMenu("y", "Plot"), axisMenu("x", "against")),
    plot,
    element("div", { class: "controls" }, element("label", {}, "Find a name", element("input", search))),
    rows,
    more,
  );
  change({});
}

function decoded({ low, span, levels }) {
  return Array.from(atob(levels), (level) => low + (span * level.charCodeAt(0)) / 255);
}

function panelsOf({ points, field, optimal }) {
  const predicted = decoded(points.y);
  const pairs = decoded(points.x).map((x, index) => ({ x, y: predicted[index] }));
  const count = pairs.length < points.count ? `A random ${pairs.length} of ${points.count}` : `All ${points.count}`;
  const panel = (title, ...content) => element("div", {}, element("h3", {}, title), content);
  const picture = (src, alt) => element("img", { class: "square", src, alt });
  return element(
    "div",
    { class: "panels" },
    panel(
      "Predicted against measured",
      scatterPlot(pairs, "measured mean response", "predicted", "scatter"),
      note(`${count} images, each predicted without being fitted to.`),
    ),
    panel(
      "Receptive field",
      picture(field, "Its receptive field"),
      note("Light where the prediction comes from, within the image after any crop."),
    ),
    panel(
      "Optimal image",
      optimal && picture(optimal, "Its optimal image"),
      optimal
        ? note("Synthesized to drive the model of this neuron. It is a prediction, and was never shown.")
        : note("None was synthesized. --optimal N makes them for the N best-predicted neurons."),
    ),
  );
}

function imageTiles(title, extremes) {
  const items = extremes.map(([number, measured]) => {
    const { name, picture } = data.images[number];
    const response = measured === null ? "no response recorded" : `measured ${written(measured)}`;
    const words = [element("span", {}, name), element("span", { class: "note" }, response)];
    return element("li", {}, element("img", { src: picture, alt: "" }), words);
  });
  return [element("h3", {}, title), element("ul", { class: "tiles stimuli" }, items)];
}

function drawNeuron(view, neuron) {
  const order = inOrder();
  const place = order.indexOf(neuron);
  const step = (rel, words, to) => (to === undefined ? undefined : element("a", { rel, href: addressOfNeuron(to) }, words));
  const details = data.details[neuron];
  const layer = data.viewedLayer && ` The field and optimal image are from layer ${data.viewedLayer}.`;
  const scores = plotted.map(({ label, scores }) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, fixed(scores[neuron]))),
  );
  const parts = details
    ? [
        note(`As ${viewed.model} predicts it, with a correlation of ${fixed(viewed.scores[neuron])}.${layer}`),
        panelsOf(details),
        imageTiles("The images predicted to drive it most", details.most),
        imageTiles("The images predicted to drive it least", details.least),
        element("h3", {}, "Its scores"),
        element("dl", { class: "properties" }, scores),
      ]
    : [note("It never varied, or has too few responses, so there is nothing to predict.")];
  view.replaceChildren(
    element("h2", { tabindex: -1 }, data.names[neuron]),
    element(
      "div",
      { class: "controls" },
      step("prev", "← Previous", order[place - 1]),
      element("span", { class: "note" }, `${place + 1} of ${order.length}, by ${choice.sort.label}`),
      step("next", "Next →", order[place + 1]),
    ),
    ...parts.flat(),
  );
}

function drawAddressed() {
  const name = location.hash.slice(1);
  const neuron = Number(name.match(/^neuron-(\d+)$/)?.[1]);
  const view = document.getElementById(neuron < neurons.length ? "unit" : ["units", "methods"].includes(name) ? name : "overview");
  if (view.id === "unit") drawNeuron(view, neuron);
  if (view.id === "units") drawNeurons(view);
  return view;
}

startNavigation();
