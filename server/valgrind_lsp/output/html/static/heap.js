// The heap over time. The plot's point, the table's row and the tree show one snapshot.
/* global colour, dataOf, drawPlot, grouped, literal, scrollWithin */
function heapFigure({ times, totals, layers, labels, unit }, selected, isNarrow) {
  const shortened = (name) => (name.length > 40 ? `…${name.slice(-39)}` : name);
  const areas = layers.map(({ name, kind, bytes }, index) => ({
    name: literal(shortened(name)),
    x: times,
    y: bytes,
    mode: 'lines',
    stackgroup: 'heap',
    line: { width: 0, shape: 'hv' },
    fillcolor: colour(kind === 'site' ? `site-${index}` : kind),
    hoverinfo: 'skip',
  }));
  const points = {
    x: times,
    y: totals,
    mode: 'markers',
    marker: { size: 6, color: colour('text'), opacity: 0.7 },
    text: totals.map((total, index) => `Snapshot ${index}<br>${grouped(total)} bytes in all`),
    hoverinfo: 'text',
    showlegend: false,
    cliponaxis: false,
  };
  const ring = {
    ...points,
    x: [times[selected]],
    y: [totals[selected]],
    marker: { size: 15, symbol: 'circle-open', color: colour('hot'), line: { width: 3 } },
    hoverinfo: 'skip',
  };
  const axis = { gridcolor: colour('rule'), zerolinecolor: colour('rule'), automargin: true };
  // The peak's label is below its point, so that the label of the top has room above.
  const annotations = labels.map(({ time, bytes, text }, index) => ({
    x: time,
    y: bytes,
    text,
    ax: time > times.at(-1) / 2 ? -70 : 70,
    ay: index === labels.length - 1 ? -24 : 24,
    bgcolor: colour('page'),
    bordercolor: colour(index ? 'muted' : 'hot'),
    arrowcolor: colour('text'),
    arrowwidth: 1,
  }));
  const below = { orientation: 'h', yref: 'container', yanchor: 'bottom', y: 0 };
  const layout = {
    margin: { l: 10, r: 10, t: 30, b: 10 },
    xaxis: { ...axis, title: { text: literal(`Time, in ${unit}`) }, exponentformat: 'SI' },
    yaxis: { ...axis, tickformat: '~s', ticksuffix: 'B', rangemode: 'tozero' },
    annotations,
    showlegend: true,
    legend: { itemclick: false, itemdoubleclick: false, ...(isNarrow && below) },
    hovermode: 'closest',
    hoverdistance: 60,
    uirevision: 'keep the zoom',
  };
  return { traces: [...areas, points, ring], layout };
}

function showHeap(section, data) {
  const plot = section.querySelector('.plot');
  const body = section.querySelector('.snapshots tbody');
  const [rows, trees] = [[...body.rows], section.querySelectorAll('.snapshot-tree')];
  let selected = data.start;
  const redraw = drawPlot(plot, () => heapFigure(data, selected, plot.clientWidth < 700));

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

  plot.on('plotly_click', ({ points }) => select(points[0].pointIndex));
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
