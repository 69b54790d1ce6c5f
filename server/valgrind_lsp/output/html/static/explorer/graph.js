// The call graph around the selection: two steps of callers on the left, and of callees on the right.
/* global counted, element, grouped, percent */
/* exported graphView */
const BOX = { narrowest: 116, widest: 220, height: 36, gap: 36, down: 50, margin: 24 };
const MOST_IN_A_COLUMN = 5;

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** One call for each pair of functions, costliest first. */
function byPair(calls) {
  const pairs = new Map();
  for (const { caller, callee, count, cost } of calls) {
    const pair = pairs.get(`${caller} ${callee}`) ?? { caller, callee, count: 0, cost: 0 };
    pair.count += count;
    pair.cost += cost;
    pairs.set(`${caller} ${callee}`, pair);
  }
  return [...pairs.values()].sort((a, b) => b.cost - a.cost);
}

/** Each function's column, from -2 to 2, and its row. It appears once, as near as it can. */
function layOut(model, centre) {
  const places = new Map([[centre, { column: 0, row: 0 }]]);
  let leftOut = 0;
  for (const column of [1, -1, 2, -2]) {
    const step = Math.sign(column);
    const [near, far] = step > 0 ? ['caller', 'callee'] : ['callee', 'caller'];
    const inner = [...places.keys()].filter((id) => places.get(id).column === column - step);
    const calls = byPair(
      inner.flatMap((id) => (step > 0 ? model.callsFrom(id) : model.callsTo(id))),
    );
    const found = new Map();
    for (const call of calls.filter((each) => !places.has(each[far]))) {
      if (!found.has(call[far])) found.set(call[far], places.get(call[near]).row);
    }
    if (column === step) leftOut += Math.max(found.size - MOST_IN_A_COLUMN, 0);
    // In the order of their neighbours, so that few edges cross.
    const kept = [...found].slice(0, MOST_IN_A_COLUMN).sort((a, b) => a[1] - b[1]);
    kept.forEach(([id], index) => places.set(id, { column, row: index - (kept.length - 1) / 2 }));
  }
  return { places, leftOut };
}

/** The curve of a call between two boxes, and its middle. */
function curveOf(from, to) {
  const [{ width }, { height }] = [from, BOX];
  let points;
  if (from === to) {
    const [x, y] = [from.x + width / 2, from.y];
    points = [x + 24, y, x + 24, y - 18, x - 24, y - 18, x - 24, y];
  } else if (to.column > from.column) {
    const [x, y, endY] = [from.x + width, from.y + height / 2, to.y + height / 2];
    points = [x, y, (x + to.x) / 2, y, (x + to.x) / 2, endY, to.x, endY];
  } else if (to.column === from.column) {
    const [x, bulge] = [from.x + width, to.y > from.y ? 20 : 36];
    points = [x, from.y + 8, x + bulge, from.y + 8, x + bulge, to.y + 8, x, to.y + 8];
  } else {
    // A call back towards the callers passes underneath.
    const [x, y, endX, endY] = [from.x + 20, from.y + height, to.x + width - 20, to.y + height];
    const low = Math.max(y, endY) + 24;
    points = [x, y, x, low, endX, low, endX, endY];
  }
  const middle = (at) =>
    (points[at] + 3 * points[at + 2] + 3 * points[at + 4] + points[at + 6]) / 8;
  return { d: `M${points.slice(0, 2)} C${points.slice(2)}`, x: middle(0), y: middle(1) };
}

const isForward = ({ caller, callee }, places) =>
  places.get(callee).column - places.get(caller).column === 1;

function graphView(model, explorer) {
  const node = Object.assign(element('div', 'graph'), { role: 'group', ariaLabel: 'Call graph' });
  const { functions } = model;

  function edgeOf(call, places, centre) {
    const { d, x, y } = curveOf(places.get(call.caller), places.get(call.callee));
    const kind = model.isRecursive(call) ? 'recursive' : 'plain';
    const [calls, share] = [model.timesOf(call), percent(call.cost, model.total)];
    const names = `${functions.name[call.caller]} → ${functions.name[call.callee]}`;
    const thickness = 1 + 4 * Math.sqrt(Math.min(call.cost / (model.total || 1), 1));
    const path = { d, 'stroke-width': thickness, 'marker-end': `url(#arrow-${kind})` };
    const edge = drawing('g', { class: `edge ${kind}` }, drawing('path', path));
    const isOfItself = call.caller === call.callee;
    edge.append(drawing('title', {}, `${names}: ${calls}${isOfItself ? '' : `, ${share}`}`));
    if (isOfItself && call.caller === centre) {
      edge.append(drawing('text', { x, y: y - 3 }, `calls itself ${grouped(call.count)}×`));
    }
    return edge;
  }

  /** `link` is its call to or from the centre, if it is a neighbour. */
  function boxOf(id, { x, y, width }, centre, link) {
    const about = model.event.areCallsEstimated ? '≈' : '';
    const share = about + percent(model.costs('inclusive')[id], model.total);
    const figures = element(
      'small',
      '',
      link?.count ? `${share} · ${grouped(link.count)}×` : share,
    );
    if (functions.cycle[id]) figures.append(' ↻');
    const kind = model.isOwn(id) ? 'own' : 'foreign';
    const box = element(
      'button',
      `box ${kind}`,
      element('span', 'name', functions.name[id]),
      figures,
    );
    Object.assign(box, { title: functions.symbol[id], ariaCurrent: id === centre });
    const size = { width: `${width}px`, height: `${BOX.height}px` };
    Object.assign(box.style, { left: `${x}px`, top: `${y}px`, ...size });
    box.addEventListener('click', () => explorer.selectFunction(id));
    return box;
  }

  function show({ function: centre }) {
    const hadFocus = node.contains(document.activeElement);
    const { places, leftOut } = layOut(model, centre);
    const all = [...places.values()];
    const [left, top] = ['column', 'row'].map((key) => Math.min(...all.map((at) => at[key])));
    const columns = new Set(all.map(({ column }) => column)).size;
    const room = (node.clientWidth - 12) / columns - BOX.gap;
    const boxWidth = Math.floor(Math.max(BOX.narrowest, Math.min(room, BOX.widest)));
    for (const place of all) {
      place.x = 8 + (place.column - left) * (boxWidth + BOX.gap);
      place.y = BOX.margin + 4 + (place.row - top) * BOX.down;
      place.width = boxWidth;
    }
    const width = 8 + columns * (boxWidth + BOX.gap);
    const height = Math.max(...all.map(({ y }) => y)) + BOX.height + BOX.margin;
    const calls = byPair([...places.keys()].flatMap((id) => model.callsFrom(id)));
    // A call that skips a column would pass behind the boxes between, so few of those are drawn.
    const touchesCentre = (call) => call.caller === centre || call.callee === centre;
    const isDrawn = (call) =>
      places.has(call.callee) &&
      (isForward(call, places) || touchesCentre(call) || model.isRecursive(call));
    const links = calls.filter(
      (call) => isDrawn(call) && touchesCentre(call) && isForward(call, places),
    );
    const linkOf = (id) =>
      id !== centre && links.find((call) => [call.caller, call.callee].includes(id));
    const arrows = ['plain', 'recursive'].map((kind) => {
      const size = { markerUnits: 'userSpaceOnUse', markerWidth: 10, markerHeight: 10 };
      const marker = {
        id: `arrow-${kind}`,
        class: kind,
        refX: 8,
        refY: 5,
        orient: 'auto',
        ...size,
      };
      return drawing('marker', marker, drawing('path', { d: 'M0,0 L10,5 L0,10 z' }));
    });
    const edges = calls.filter(isDrawn).map((call) => edgeOf(call, places, centre));
    const boxes = [...places].map(([id, place]) => boxOf(id, place, centre, linkOf(id)));
    const picture = drawing('svg', { width, height }, ...arrows, ...edges);
    node.replaceChildren(element('div', 'sheet', picture, ...boxes));
    const { x, y } = places.get(centre);
    node.scrollTo(x + (boxWidth - node.clientWidth) / 2, y + (BOX.height - node.clientHeight) / 2);
    if (hadFocus) boxes[0].focus({ preventScroll: true });
    const rest = leftOut ? ` ${counted(leftOut, 'cheaper neighbour')} left out.` : '';
    return `Inclusive shares; × counts calls to or from the selection. Dashed arrows are recursion.${rest}`;
  }
  return { title: 'Call graph', node, show };
}
