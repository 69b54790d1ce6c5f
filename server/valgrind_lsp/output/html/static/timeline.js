// Each OpenMP thread over time. A click on a bar opens its directive.
/* global colour, dataOf, drawPlot, placeLink */
const LOOKS = {
  work: ['working', 'site-2'],
  barrier: ['waiting at a barrier', 'site-1'],
  lock: ['waiting for a lock', 'site-3'],
  serial: ['serial', 'other'],
};
const BAR = 0.4; // Half its height, in rows.

function timelinePlot({ lanes, places, layers }, open) {
  const bars = layers.flatMap(({ activity, bars }) =>
    bars.map(([row, start, end, place]) => {
      return { activity, row, start: start / 1e6, end: end / 1e6, place: places[place] };
    }),
  );

  function paint(pen, atX, atY) {
    const inks = Object.fromEntries(
      layers.map(({ activity }) => [activity, colour(LOOKS[activity][1])]),
    );
    for (const { activity, row, start, end } of bars) {
      pen.fillStyle = inks[activity];
      pen.fillRect(atX(start), atY(row - BAR), atX(end) - atX(start), atY(BAR) - atY(-BAR));
    }
  }

  function pick(time, height) {
    const bar = bars.findLast(
      ({ row, start, end }) => Math.abs(row - height) <= BAR && start <= time && time <= end,
    );
    if (!bar) return undefined;
    const what = `${LOOKS[bar.activity][0]} for ${(bar.end - bar.start).toPrecision(3)} ms`;
    return { text: `${what}\n${bar.place.text}`.trim(), act: () => open(bar.place) };
  }

  return {
    x: {
      range: [0, bars.reduce((last, { end }) => Math.max(last, end), 1e-3)],
      label: 'Time, in ms',
    },
    y: {
      range: [-0.5, lanes.length - 0.5],
      dir: -1,
      size: 24 + 7 * Math.max(0, ...lanes.map((name) => name.length)),
      splits: () => lanes.map((_, row) => row),
      values: () => lanes,
      grid: { show: false },
    },
    legend: layers.map(({ activity }) => LOOKS[activity]),
    paint,
    pick,
  };
}

for (const section of document.querySelectorAll('section.timeline')) {
  const open = (place) => {
    const link = section.appendChild(placeLink(place, section));
    link.click();
    link.remove();
  };
  drawPlot(section.querySelector('.plot'), timelinePlot(dataOf(section), open));
}
