// Names only ever become text nodes. Cards are made a few at a time, so any number open quickly.
const { labels, examples, scans, misfiled, scenes, ground } = JSON.parse(
  document.getElementById("data").textContent,
);
const GREY = "#495057";

function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function picture(name, dots, width, height, view) {
  const canvas = element("canvas", [], { width, height, role: "img", ariaLabel: name });
  showCloud(canvas, dots, view);
  return canvas;
}

function cloud({ name, points }, colour) {
  if (!points) return element("small", ["This classifier's file has no pictures."]);
  const dots = unpack(points, Int8Array, 3).map((dot) => ({ ...dot, colour }));
  return picture(name, dots, 256, 256);
}

function labelled(label) {
  const { name, colour } = labels[label];
  return element("b", [name], { style: `color: ${colour}` });
}

function pair(caption, item, colour, nearest) {
  const other = examples[nearest];
  return element("figure", [
    element("figcaption", caption),
    cloud(item, colour),
    other ? cloud(other, GREY) : element("span", []),
    element("small", [item.name]),
    element("small", other ? [`beside ${other.name}`] : []),
  ]);
}

function scanCard(scan) {
  const chance = `${Math.round(100 * scan.chance)}%`;
  const remark = scan.label === scan.best ? [` ${chance}`] : [", or else ", labelled(scan.best)];
  return pair([labelled(scan.label), ...remark], scan, labels[scan.label].colour, scan.nearest);
}

function misfiledCard({ example, filed, label, nearest }) {
  const caption = ["filed as ", labelled(filed), ", taken for ", labelled(label)];
  return pair(caption, examples[example], labels[filed].colour, nearest);
}

// From dark at an object's foot to light at its top, which shows its shape. Each has a tint of its
// own, which parts neighbours of one class.
function shade(colour, height, number) {
  const tint = (channel) => 32 * Math.cos(2.4 * number + 2.1 * channel);
  const parts = colour.match(/\w\w/g).map((hex, channel) => parseInt(hex, 16) + tint(channel));
  return `rgb(${parts.map((part) => Math.round(part * (0.55 + 0.2 * height) + 110 * height))})`;
}

function sceneCard(scene, wanted) {
  const colours = scene.labels.map((label) => (wanted(label) ? labels[label].colour : GREY));
  const dots = unpack(scene.points, Int16Array, 4);
  for (const [number, own] of Map.groupBy(dots, (dot) => dot.more)) {
    const heights = own.map((dot) => dot.z).sort((a, b) => a - b);
    const [low, range] = [heights[0], heights.at(-1) - heights[0] || 1];
    for (const dot of own) {
      dot.colour = number < 0 ? ground : shade(colours[number], (dot.z - low) / range, number);
      [dot.alpha, dot.size] = number < 0 ? [0.7, 1.1] : [1.3, 1.6];
    }
  }
  const tops = unpack(scene.tops, Int16Array, 4).filter(({ more }) => wanted(scene.labels[more]));
  for (const top of tops) {
    const name = tops.length > 20 ? "" : labels[scene.labels[top.more]].name.slice(0, 24);
    dots.push({ ...top, text: `${top.more} ${name}`, colour: "#212529" });
  }
  const caption = element("figcaption", [`${scene.name}: ${scene.labels.length} found`]);
  const view = { heading: 0, tilt: 0.7, zoom: 0.9 };
  return element("figure", [caption, picture(scene.name, dots, 960, 660, view)]);
}

function fill(id, items, card, atOnce) {
  const section = document.getElementById(id);
  const [cards, more] = section.querySelectorAll("div, button");
  more.onclick = () => {
    const start = cards.childElementCount;
    cards.append(...items.slice(start, start + atOnce).map(card));
    more.hidden = cards.childElementCount === items.length;
    more.textContent = `Show more (${items.length - cards.childElementCount} left)`;
  };
  section.hidden = !items.length;
  cards.replaceChildren();
  more.onclick();
}

const filter = document.getElementById("filter");
const byLabel = Object.groupBy(scans, (scan) => scan.label);
filter.append(
  new Option(`all labels (${scans.length})`, ""),
  ...labels.map(({ name }, label) => new Option(`${name} (${byLabel[label]?.length ?? 0})`, label)),
);
filter.onchange = () => {
  const wanted = (label) => filter.value === "" || label === Number(filter.value);
  const shown = scenes.filter((scene) => filter.value === "" || scene.labels.some(wanted));
  fill("scenes", shown, (scene) => sceneCard(scene, wanted), 4);
  fill("misfiled", misfiled.filter((m) => wanted(m.filed) || wanted(m.label)), misfiledCard, 8);
  fill("scans", scans.filter((scan) => wanted(scan.label)), scanCard, 48);
};
filter.onchange();
