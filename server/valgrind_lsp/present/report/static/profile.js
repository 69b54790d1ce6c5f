// The flame graph, and the callers and callees of whichever function was chosen last.
/* global colour, dataOf, drawPlot, grouped, literal, placeLink, scrollWithin, unfold */
const [FEWEST_LEVELS, MOST_LEVELS] = [5, 18];
const BAR_HEIGHT = 26;
const LETTER_WIDTH = 7;

/** Plotly hides a label that is too long. A name's end says the most, so that is kept. */
function fittedNames(bars, zoom, pixels) {
  const spans = new Map(bars.map((bar) => [bar.number, bar.width]));
  for (const { number, parent } of bars.slice(1).reverse()) {
    spans.set(parent, spans.get(parent) + spans.get(number));
  }
  return bars.map(({ name, number }) => {
    const room = Math.floor((pixels * spans.get(number)) / spans.get(zoom) / LETTER_WIDTH) - 1;
    return name.length > room && room > 4 ? `…${name.slice(1 - room)}` : name;
  });
}

function flameFigure({ bars }, zoom, levels, pixels) {
  const base = {
    number: 0,
    parent: '',
    name: 'all that is drawn',
    figures: '',
    width: 0,
    kind: 'rule',
  };
  const all = [base, ...bars];
  const fills = Object.fromEntries(
    [...new Set(all.map((bar) => bar.kind))].map((kind) => [kind, colour(`bar-${kind}`)]),
  );
  const trace = {
    type: 'icicle',
    ids: all.map((bar) => String(bar.number)),
    parents: all.map((bar) => String(bar.parent)),
    labels: fittedNames(all, zoom, pixels).map(literal),
    values: all.map((bar) => bar.width),
    hovertext: all.map((bar) => `${literal(bar.name)}<br>${literal(bar.figures)}`),
    hoverinfo: 'text',
    level: String(zoom),
    maxdepth: levels,
    tiling: { orientation: 'v', flip: 'y', pad: 0 },
    marker: {
      colors: all.map((bar) => fills[bar.kind]),
      line: { color: colour('page'), width: 1 },
    },
    leaf: { opacity: 1 },
    textfont: { color: colour('text') },
    textposition: 'middle center',
    pathbar: { visible: false },
  };
  const layout = { margin: { l: 0, r: 0, t: 0, b: 0 }, uniformtext: { minsize: 11, mode: 'hide' } };
  return { traces: [trace], layout };
}

/** A tall sliver would leave most of the graph empty. Zooming reveals the levels above. */
function levelsWorthShowing(bars) {
  const depths = new Map([[0, 1]]);
  for (const bar of bars) depths.set(bar.number, depths.get(bar.parent) + 1);
  const whole = bars.reduce((sum, bar) => sum + bar.width, 0);
  const wide = bars.filter((bar) => bar.width >= whole / 200).map((bar) => depths.get(bar.number));
  const deepest = Math.max(...depths.values());
  return Math.min(wide.length ? Math.max(FEWEST_LEVELS, ...wide) : deepest, deepest, MOST_LEVELS);
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function showNeighbours(panel, { cards, names, event, total }, index) {
  const { name, place, own, inclusive, callers, callees } = cards[index];
  const percent = (cost) =>
    cost && cost < total / 2000 ? '<0.1%' : `${((100 * cost) / (total || 1)).toFixed(1)}%`;
  const row = ([other, calls, cost]) => {
    const label = element(other in cards ? 'button' : 'span', 'name', names[other]);
    label.title = cards[other]?.name ?? names[other];
    if (other in cards) label.dataset.function = other;
    const figures = [calls, cost].map((figure) => element('td', 'figure', grouped(figure)));
    return element('tr', '', element('td', '', element('div', 'subject', label)), ...figures);
  };
  const side = (title, { rows, more }) => {
    if (!rows.length) return [element('p', 'aside', `No ${title.toLowerCase()}.`)];
    const heads = ['Calls', event].map((text) => element('th', 'figure', text));
    const head = element('tr', '', element('th', '', title), ...heads);
    const table = element('table', title.toLowerCase(), head, ...rows.map(row));
    return more ? [table, element('p', 'aside', `And ${grouped(more)} cheaper ones.`)] : [table];
  };
  const heading = Object.assign(element('h4', 'name', names[index]), { title: name, tabIndex: -1 });
  const shares = ` ${percent(inclusive)} inclusive · ${percent(own)} self`;
  panel.replaceChildren(
    heading,
    element('p', 'aside', placeLink(place, panel), shares),
    ...side('Callers', callers),
    ...side('Callees', callees),
  );
}

function showFlame(section, data, onChoice) {
  const plot = section.querySelector('.plot');
  const bars = new Map(data.bars.map((bar) => [bar.number, bar]));
  const levels = levelsWorthShowing(data.bars);
  plot.style.height = `${BAR_HEIGHT * levels}px`;

  let zoom = 0;
  const redraw = drawPlot(plot, () => flameFigure(data, zoom, levels, plot.clientWidth));
  const zoomTo = (number) => {
    zoom = bars.has(number) ? number : 0;
    redraw();
  };
  plot.on('plotly_icicleclick', ({ points: [{ id }] }) => {
    // The lowest bar leads back to its caller.
    const bar = bars.get(Number(id) === zoom ? bars.get(zoom)?.parent : Number(id));
    zoomTo(bar?.number);
    if (bar) onChoice(bar);
    return false;
  });
  section.querySelector('.whole').addEventListener('click', () => zoomTo(0));
  return zoomTo;
}

function showProfile(section, data) {
  const panel = section.querySelector('.neighbours');
  const mark = (treeRow) => {
    section.querySelector('.tree-row.chosen')?.classList.remove('chosen');
    treeRow?.classList.add('chosen');
  };
  const zoomTo =
    data.bars.length &&
    showFlame(section, data, (bar) => {
      const treeRow = section.querySelector(`.tree-row[data-number="${bar.number}"]`);
      mark(treeRow);
      unfold(treeRow);
      scrollWithin(treeRow);
      showNeighbours(panel, data, bar.function);
    });

  section.addEventListener('click', ({ target }) => {
    if (!target.dataset.function) return;
    const treeRow = target.closest('.tree-row');
    mark(treeRow);
    showNeighbours(panel, data, target.dataset.function);
    if (treeRow) zoomTo(Number(treeRow.dataset.number));
    else panel.firstChild.focus();
  });
  const first = section.querySelector('[data-function]');
  if (first) showNeighbours(panel, data, first.dataset.function);
}

for (const section of document.querySelectorAll('section.profile')) {
  const data = dataOf(section);
  if (data) showProfile(section, data);
}
