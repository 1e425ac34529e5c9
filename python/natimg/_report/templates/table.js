// The table of one layer's units. Its address holds the layer, the order and the filters, as in
// #units?layer=2&sort=-gini&filter=f1_f0:0:0.5

const ROWS_AT_FIRST = 100;

function choiceIn(query) {
  const asked = new URLSearchParams(query);
  const layer = layerNumbered(Number(asked.get("layer"))) ?? data.layers.at(-1);
  const isColumn = (name) => Object.hasOwn(layer.columns, name);
  const sort = asked.get("sort") ?? "";
  const name = sort.replace(/^-/, "");
  const filters = asked.getAll("filter").map((filter) => {
    const [name, low = "", high = ""] = filter.split(":");
    return { name, low, high };
  });
  return {
    layer,
    sort: isColumn(name) ? name : "",
    descending: sort.startsWith("-"),
    filters: filters.filter((filter) => isColumn(filter.name)),
    shown: ROWS_AT_FIRST,
  };
}

function addressOfChoice({ layer, sort, descending, filters }) {
  const parts = [`layer=${layer.number}`];
  if (sort) parts.push(`sort=${descending ? "-" : ""}${sort}`);
  parts.push(...filters.map(({ name, low, high }) => `filter=${name}:${low}:${high}`));
  return `#units?${parts.join("&")}`;
}

// Units that lack the property fail its filter, and come last in its order.
function unitsChosen({ layer, sort, descending, filters }) {
  const passes = (unit, { name, low, high }) => {
    const value = layer.columns[name][unit];
    return value !== null && (low === "" || value >= low) && (high === "" || value <= high);
  };
  const all = [...Array(layer.count).keys()];
  const units = all.filter((unit) => filters.every((filter) => passes(unit, filter)));
  if (!sort) return units;
  const values = layer.columns[sort];
  const sign = descending ? -1 : 1;
  const isMissing = (unit) => values[unit] === null;
  return units.sort((a, b) => isMissing(a) - isMissing(b) || sign * (values[a] - values[b]));
}

function filterControls(choice, filter, index, properties, redraw, redrawRows) {
  const bound = (side, label) => {
    const input = (event) => {
      filter[side] = event.target.value;
      redrawRows();
    };
    return element("label", {}, label, element("input", { type: "number", step: "any", value: filter[side], input }));
  };
  const remove = () => {
    choice.filters.splice(index, 1);
    redraw("add-filter");
  };
  const rename = (name) => {
    filter.name = name;
    redraw(`filter-${index}`);
  };
  return element(
    "div",
    { class: "controls" },
    menu(`filter-${index}`, "Only where", properties, filter.name, rename),
    bound("low", "is at least"),
    bound("high", "and at most"),
    element("button", { click: remove }, "Remove"),
  );
}

// The columns that it is sorted or filtered by come first, where a narrow screen shows them.
function tableOf(choice, units, sortBy) {
  const { layer, sort, filters } = choice;
  const asked = [sort, ...filters.map((filter) => filter.name)].filter(Boolean);
  const names = [...new Set([...asked, ...Object.keys(layer.columns)])];
  const order = choice.descending ? "descending" : "ascending";
  const headings = names.map((name) =>
    element(
      "th",
      { scope: "col", "aria-sort": name === sort ? order : undefined },
      element("button", { id: `by-${name}`, click: () => sortBy(name, `by-${name}`) }, data.labels[name]),
    ),
  );
  const rows = units.map((unit) => {
    const link = element("a", { href: addressOf(layer, unit) }, thumbnail(layer, unit), String(unit));
    const cells = names.map((name) => element("td", {}, written(layer.columns[name][unit])));
    return element("tr", {}, element("th", { scope: "row" }, link), cells);
  });
  const head = element("tr", {}, element("th", { scope: "col" }, "Unit"), headings);
  return element("table", {}, element("thead", {}, head), element("tbody", {}, rows));
}

function drawTable(view, choice) {
  const { layer } = choice;
  const properties = Object.keys(layer.columns).map((name) => [name, data.labels[name]]);
  const count = element("p", { class: "note", role: "status" });
  const rows = element("div", { class: "scrolls" });
  const more = element("button", { click: showAll }, "Show them all");

  function redraw(focused) {
    drawTable(view, choice);
    document.getElementById(focused)?.focus();
  }
  function redrawRows() {
    const units = unitsChosen(choice);
    count.textContent = `${units.length} of ${layer.count} units. Choose one to open it, or a heading to sort by it.`;
    rows.replaceChildren(tableOf(choice, units.slice(0, choice.shown), sortBy));
    more.hidden = units.length <= choice.shown;
    history.replaceState(null, "", addressOfChoice(choice));
  }
  function showAll() {
    choice.shown = Infinity;
    redrawRows();
    rows.querySelectorAll("tbody a")[ROWS_AT_FIRST].focus();
  }
  function sortBy(name, focused) {
    choice.descending = name !== choice.sort || !choice.descending;
    choice.sort = name;
    redraw(focused);
  }
  function chooseLayer(number) {
    choice = choiceIn(addressOfChoice({ ...choice, layer: { number } }).split("?")[1]);
    redraw("layer");
  }
  function addFilter() {
    choice.filters.push({ name: choice.sort || properties[0][0], low: "", high: "" });
    redraw(`filter-${choice.filters.length - 1}`);
  }

  const layers = data.layers.map(({ number }) => [number, String(number)]);
  view.replaceChildren(
    element("h2", { tabindex: -1 }, `The units of layer ${layer.number}`),
    element(
      "div",
      { class: "controls" },
      menu("layer", "Layer", layers, layer.number, chooseLayer),
      menu("sort", "Sort by", [["", "Number"], ...properties], choice.sort, (name) => sortBy(name, "sort")),
      element("button", { id: "add-filter", click: addFilter }, "Add a filter"),
    ),
    ...choice.filters.map((filter, index) => filterControls(choice, filter, index, properties, redraw, redrawRows)),
    count,
    rows,
    more,
  );
  redrawRows();
}
