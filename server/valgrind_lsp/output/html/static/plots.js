// What the plots share.
/* exported colour, dataOf, drawPlot, grouped, literal */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const grouped = (number) => number.toLocaleString('en');
const dataOf = (section) => JSON.parse(section.querySelector('script')?.textContent ?? 'null');

/** Plotly reads tags and entities in its labels, and `%{` in its templates. */
const literal = (text) => text.replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`);

/** Draws `figure()` now and in each new theme. Gives the function that draws it again. */
function drawPlot(plot, figure) {
  const draw = () => {
    const { traces, layout } = figure();
    const font = { color: colour('text'), family: colour('sans'), size: 12 };
    const common = {
      font,
      paper_bgcolor: 'transparent',
      plot_bgcolor: 'transparent',
      hoverlabel: { bgcolor: colour('panel'), bordercolor: colour('muted'), font, align: 'left' },
    };
    const config = { displayModeBar: false, responsive: true, showTips: false };
    Plotly.react(plot, traces, { ...common, ...layout }, config);
  };
  document.addEventListener('themechange', draw);
  draw();
  return draw;
}
