// The heap over time. The plot's point, the table's row and the tree show one snapshot.
/* global colour, dataOf, drawPlot, grouped, rounded, scrollWithin */
function heapPlot({ times, totals, layers, labels, unit }, selected, select) {
  const inks = layers.map(({ kind }, index) => (kind === 'site' ? `site-${index}` : kind));
  const mark = (className, x, y, textContent = '') => {
    return {
      x,
      y,
      node: Object.assign(document.createElement('span'), { className, textContent }),
    };
  };
  const fixed = [
    ...times.map((time, index) => mark('point', time, totals[index])),
    // The peak's label is below its point, so that the label of the top has room above.
    ...labels.map(({ time, bytes, text }, index) =>
      mark(index === labels.length - 1 ? 'label above' : 'label', time, bytes, text),
    ),
  ];

  /** The top layer comes first, and each one below it paints over its foot. */
  function paint(pen, atX, atY) {
    let tops = layers.reduce(
      (sums, { bytes }) => sums.map((sum, at) => sum + bytes[at]),
      times.map(() => 0),
    );
    for (let layer = layers.length - 1; layer >= 0; layer--) {
      pen.fillStyle = colour(inks[layer]);
      pen.beginPath();
      tops.forEach((top, at) => {
        const width = Math.max(atX(times[at + 1] ?? times[at]) - atX(times[at]), 2);
        pen.rect(atX(times[at]), atY(top), width, atY(0) - atY(top));
      });
      pen.fill();
      tops = tops.map((top, at) => top - layers[layer].bytes[at]);
    }
  }

  const [end, most] = [times.at(-1) || 1, totals.reduce((a, b) => Math.max(a, b), 1)];
  function pick(time, bytes) {
    // Snapshots may crowd together in time, so the height tells them apart.
    const away = (at) => Math.hypot((times[at] - time) / end, (totals[at] - bytes) / most / 10);
    const index = times.reduce((best, _, at) => (away(at) < away(best) ? at : best), 0);
    const text = `Snapshot ${index}\n${grouped(totals[index])} bytes in all`;
    return { text, act: () => select(index) };
  }

  const ticks = (suffix) => (_, values) => values.map((value) => rounded(value) + suffix);
  return {
    x: { range: [0, end], label: `Time, in ${unit}`, values: ticks('') },
    y: { range: [0, 1.05 * most], top: 30, size: 64, values: ticks('B') },
    legend: layers.map(({ name }, index) => [name, inks[index]]),
    marks: () => [...fixed, mark('ring', times[selected()], totals[selected()])],
    paint,
    pick,
  };
}

function showHeap(section, data) {
  const plot = section.querySelector('.plot');
  const body = section.querySelector('.snapshots tbody');
  const [rows, trees] = [[...body.rows], section.querySelectorAll('.snapshot-tree')];
  let selected = data.start;
  const redraw = drawPlot(
    plot,
    heapPlot(data, () => selected, select),
  );

  function select(index) {
    selected = Math.max(0, Math.min(index, rows.length - 1));
    rows.forEach((row, each) => {
      row.ariaSelected = each === selected;
      row.tabIndex = each === selected ? 0 : -1;
      trees[each].hidden = each !== selected;
    });
    scrollWithin(rows[selected]);
    redraw();
  }

  body.addEventListener('click', ({ target }) => select(rows.indexOf(target.closest('tr'))));
  body.addEventListener('keydown', (event) => {
    const far = rows.length;
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -far, End: far };
    if (!(event.key in steps)) return;
    event.preventDefault();
    select(selected + steps[event.key]);
    rows[selected].focus({ preventScroll: true });
  });
  select(selected);
}

for (const section of document.querySelectorAll('section.heap')) {
  const data = dataOf(section);
  if (data) showHeap(section, data);
}
