// Each OpenMP thread over time. A click on a bar opens its directive.
/* global colour, dataOf, drawPlot, literal, placeLink */
function timelineFigure({ lanes, places, layers }) {
  const looks = {
    work: ['working', 'site-2'],
    barrier: ['waiting at a barrier', 'site-1'],
    lock: ['waiting for a lock', 'site-3'],
    serial: ['serial', 'other'],
  };
  const milliseconds = (nanoseconds) => nanoseconds / 1e6;
  const traces = layers.map(({ activity, bars }) => ({
    type: 'bar',
    orientation: 'h',
    name: looks[activity][0],
    y: bars.map(([row]) => row),
    base: bars.map(([, start]) => milliseconds(start)),
    x: bars.map(([, start, end]) => milliseconds(end - start)),
    width: 0.8,
    customdata: bars.map((bar) => bar[3]),
    hovertext: bars.map(([, start, end, place]) =>
      [`${looks[activity][0]} for ${milliseconds(end - start).toPrecision(3)} ms`]
        .concat(places[place].text ? literal(places[place].text) : [])
        .join('<br>'),
    ),
    hoverinfo: 'text',
    marker: { color: colour(looks[activity][1]) },
  }));
  const layout = {
    barmode: 'overlay',
    margin: { l: 10, r: 10, t: 30, b: 10 },
    xaxis: { title: { text: 'Time, in ms' }, gridcolor: colour('rule'), automargin: true },
    yaxis: {
      tickvals: lanes.map((_, row) => row),
      ticktext: lanes,
      range: [lanes.length - 0.5, -0.5],
      fixedrange: true,
      showgrid: false,
      zeroline: false,
      automargin: true,
    },
    showlegend: true,
    legend: { orientation: 'h', y: 1, yanchor: 'bottom' },
    hovermode: 'closest',
    uirevision: 'keep the zoom',
  };
  return { traces, layout };
}

for (const section of document.querySelectorAll('section.timeline')) {
  const [plot, data] = [section.querySelector('.plot'), dataOf(section)];
  drawPlot(plot, () => timelineFigure(data));
  plot.on('plotly_click', ({ points }) => {
    const link = section.appendChild(placeLink(data.places[points[0].customdata], section));
    link.click();
    link.remove();
  });
}
