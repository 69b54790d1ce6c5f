// What the plots share. uPlot gives the axes, the cursor and the zoom; each plot paints its shapes.
/* exported colour, dataOf, drawPlot, grouped, rounded */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const grouped = (number) => number.toLocaleString('en');
const dataOf = (section) => JSON.parse(section.querySelector('script')?.textContent ?? 'null');

/** Such as `1.5M`. */
function rounded(number) {
  const step = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), 4);
  return `${Number((number / 1000 ** step).toPrecision(4))}${['', 'k', 'M', 'G', 'T'][step]}`;
}

function legendOf(entries) {
  const legend = Object.assign(document.createElement('ul'), { className: 'legend' });
  for (const [name, ink] of entries) {
    const item = legend.appendChild(document.createElement('li'));
    item.style.setProperty('--ink', `var(--${ink})`);
    item.title = item.textContent = name;
  }
  return legend;
}

/**
 * `x` and `y` have a `range`, and any of uPlot's options for an axis. `paint(pen, atX, atY)` draws
 * in the page's pixels. `pick(x, y)` gives the `text` and the `act` of what is there, if anything.
 * `marks()` gives elements to lay over it, each with its `x` and `y`. Gives what draws it again.
 */
function drawPlot(box, { x, y, legend, paint, pick, marks = () => [] }) {
  const area = box.appendChild(document.createElement('div'));
  const layer = Object.assign(document.createElement('div'), { className: 'marks' });
  const tip = Object.assign(document.createElement('div'), { className: 'tip', hidden: true });
  box.append(legendOf(legend));
  const font = `12px ${colour('sans')}`;
  const lines = { stroke: () => colour('rule'), width: 1 };
  const axis = { stroke: () => colour('text'), font, labelFont: font, grid: lines, ticks: lines };

  function draw(plot) {
    const [pen, { left, top, width, height }] = [plot.ctx, plot.bbox];
    const [atX, atY] = ['x', 'y'].map((scale) => (value) => plot.valToPos(value, scale));
    pen.save();
    pen.translate(left, top);
    pen.beginPath();
    pen.rect(0, 0, width, height);
    pen.clip();
    pen.scale(uPlot.pxRatio, uPlot.pxRatio);
    paint(pen, atX, atY);
    pen.restore();
    const { min, max } = plot.scales.x;
    const inSight = marks().filter((mark) => min <= mark.x && mark.x <= max);
    for (const { node, x, y } of inSight) {
      Object.assign(node.style, { left: `${atX(x)}px`, top: `${atY(y)}px` });
      node.classList.toggle('right', x > (min + max) / 2);
    }
    layer.replaceChildren(...inSight.map(({ node }) => node));
  }

  const picked = (plot, { left, top } = plot.cursor) =>
    left < 0 ? undefined : pick(plot.posToVal(left, 'x'), plot.posToVal(top, 'y'));
  function describe(plot) {
    const [{ left, top }, found] = [plot.cursor, picked(plot)];
    Object.assign(tip, { hidden: !found, textContent: found?.text ?? '' });
    Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
    tip.classList.toggle('right', left > plot.over.clientWidth / 2);
  }

  const size = () => ({ width: box.clientWidth, height: Number(box.dataset.height) });
  const options = {
    ...size(),
    padding: [y.top ?? 10, 24, 0, 0],
    legend: { show: false },
    cursor: { x: false, y: false, points: { show: false }, drag: { dist: 4 } },
    scales: { x: { time: false }, y: { range: y.range, dir: y.dir ?? 1 } },
    axes: [x, y].map((own) => ({ ...axis, ...own })),
    series: [{}, { paths: () => null, points: { show: false } }],
    hooks: { draw: [draw], setCursor: [describe] },
  };
  const plot = new uPlot(options, [x.range, y.range], area);
  plot.over.append(layer, tip);
  plot.over.addEventListener('click', ({ clientX, clientY }) => {
    const { left, top } = plot.over.getBoundingClientRect();
    picked(plot, { left: clientX - left, top: clientY - top })?.act();
  });
  const redraw = () => plot.redraw(false, true);
  new ResizeObserver(() => box.clientWidth !== plot.width && plot.setSize(size())).observe(box);
  document.addEventListener('themechange', redraw);
  return redraw;
}
