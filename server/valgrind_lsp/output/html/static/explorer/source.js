// The selection's file, with each line's cost beside it and its calls beneath it.
/* global Rows, changeCell, changeInWords, costCell, counted, editor, element, percent, trendOf */
/* exported colouredCode, sourcePane */
const LEAST_CALL_SHARE = 0.001;

/** The pieces are those of tools/profile/page. */
function colouredCode(pieces) {
  return pieces.map((piece) =>
    piece[0] === ' ' ? piece.slice(1) : element('span', `syntax-${piece[0]}`, piece.slice(1)),
  );
}

/** Without its source, a file still has the lines that ran. */
function sourceItems(model, file) {
  const [{ source }, lines, calls] = [model.files[file], model.linesIn(file), new Map()];
  for (const call of model.callsIn(file)) {
    const isNotable = call.cost && call.cost >= LEAST_CALL_SHARE * model.total;
    if (isNotable || call.caller === call.callee) {
      calls.set(call.line, [...(calls.get(call.line) ?? []), call]);
    }
  }
  const numbers = source
    ? source.map((_, index) => index + 1)
    : [...lines.keys()].filter((line) => line > 0).sort((a, b) => a - b);
  return numbers.flatMap((line) => [
    { line, cost: 0, before: 0, ...lines.get(line) },
    ...(calls.get(line) ?? []).map((call) => ({ line, call })),
  ]);
}

function factsOf(model, id) {
  const facts = [];
  for (const [kind, word] of Object.entries({ own: 'self', inclusive: 'inclusive' })) {
    const [cost, before] = [model.costs(kind)?.[id], model.costsBefore(kind)?.[id]];
    if (cost === undefined) continue;
    const about = model.event.areCallsEstimated && cost > model.costs('own')[id] ? '≈' : '';
    const fact = element('span', '', `${about}${percent(cost, model.total)} ${word}`);
    if (before !== undefined && before !== cost) {
      fact.append(' ', element('span', trendOf(cost, before), changeInWords(cost, before)));
    }
    facts.push(fact);
  }
  const [calls, cycle] = [model.functions.calls[id], model.functions.cycle[id]];
  if (calls) facts.push(element('span', '', counted(calls, 'call')));
  if (model.inlined.has(id)) facts.push(element('span', '', 'inlined'));
  if (cycle) facts.push(element('span', 'recursive', `↻ in cycle ${cycle}`));
  return facts;
}

function sourcePane(pane, model, explorer) {
  const [heading, facts, chooser, open, caption] = [
    'h3',
    '.facts',
    'select',
    '.open',
    '.caption',
  ].map((selector) => pane.querySelector(selector));
  let [shown, hottest] = [{}, 0];
  const openLine = () =>
    editor.postMessage({ path: model.files[shown.file].path, line: Math.max(shown.line, 1) });

  const lineCells = ({ line, cost, before }, row) => {
    const functions = model.functionsAt(shown.file, line);
    const pieces = model.files[shown.file].source?.[line - 1];
    const names = functions.map(({ id }) => model.functions.name[id]).join(', ');
    const code = pieces ? colouredCode(pieces) : [element('span', 'where', `in ${names}`)];
    const isInside = functions.some(({ id }) => id === shown.function);
    row.classList.toggle('inside', isInside);
    row.style.setProperty('--warmth', `${isInside && hottest ? (45 * cost) / hottest : 0}%`);
    return [
      costCell(cost, model.total),
      ...(model.isCompared ? [changeCell(cost, before)] : []),
      element('span', 'cell line-number', line),
      element('span', 'cell text', ...code),
    ];
  };
  const callCells = ({ line, call }, row) => {
    const start = model.files[shown.file].source?.[line - 1]?.map((piece) => piece.slice(1));
    const indent = /^\s*/.exec(start?.join('') ?? '')[0];
    const name = element('span', 'callee', model.functions.name[call.callee]);
    const times = model.timesOf(call);
    const arrow = model.isRecursive(call) ? '↻' : '↳';
    row.classList.add('call');
    return [
      costCell(call.cost, model.total, model.event.areCallsEstimated),
      ...(model.isCompared ? [element('span', 'cell change')] : []),
      element('span', 'cell line-number'),
      element('span', 'cell text', `${indent}${arrow} ${times}${call.count ? ' of' : ''} `, name),
    ];
  };
  const rows = new Rows({
    label: 'Source',
    cells: (item, row) => (item.call ? callCells(item, row) : lineCells(item, row)),
    onChoice: ({ line, call }, isStep, target) => {
      if (call && !isStep) explorer.selectFunction(call.callee);
      if (call) return;
      explorer.selectLine({ file: shown.file, line }, isStep);
      const isAskedFor = !isStep && (!target || target.matches('.line-number'));
      if (isAskedFor && !open.hidden) openLine();
    },
  });
  rows.node.classList.add('listing');
  pane.querySelector('.pane-body').append(rows.node);
  open.addEventListener('click', openLine);
  chooser.addEventListener('change', () => {
    const file = Number(chooser.value);
    const lines = model.linesOf(shown.function).filter((each) => each.file === file);
    explorer.selectLine({ file, line: lines.sort((a, b) => b.cost - a.cost)[0]?.line ?? 0 });
  });

  /** Code that was inlined into the function lies in other files. */
  function offerFiles(lines, current) {
    const costs = new Map([[current, 0]]);
    for (const { file, cost } of lines) costs.set(file, (costs.get(file) ?? 0) + cost);
    const options = [...costs].sort((a, b) => b[1] - a[1]);
    chooser.replaceChildren(
      ...options.map(([file, cost]) => {
        const share = costs.size > 1 ? ` (${percent(cost, model.total)})` : '';
        return new Option(model.placeOf(file, 0) + share, file, false, file === current);
      }),
    );
    chooser.hidden = !model.files[current].name;
  }

  return (state) => {
    const [file, lines] = [model.files[state.file], model.linesOf(state.function)];
    if (state.file !== shown.file || state.event !== shown.event) {
      rows.setHeads([
        element('span', 'cell cost', 'Cost'),
        ...(model.isCompared ? [element('span', 'cell change', 'Change')] : []),
        element('span', 'cell line-number', 'Line'),
        element('span', 'cell text'),
      ]);
      rows.setItems(sourceItems(model, state.file), 'The profile has no lines for this.');
      rows.node.scrollLeft = 0;
    }
    if (state.function !== shown.function) rows.invalidate();
    shown = state;
    const totals = lines.map(({ file, line }) => model.linesIn(file).get(line).cost);
    hottest = totals.reduce((a, b) => Math.max(a, b), 0);
    heading.textContent = model.functions.name[state.function];
    heading.title = model.functions.symbol[state.function];
    facts.replaceChildren(...factsOf(model, state.function));
    offerFiles(lines, state.file);
    open.hidden = !editor || !file.path;
    rows.mark(rows.items.findIndex(({ line }) => line === state.line));
    caption.textContent = '';
    if (!file.source && file.name) {
      caption.textContent = `The source of ${file.name} is not in this report.`;
    } else if (file.source && model.data.calls) {
      caption.textContent =
        'A line’s cost includes its calls of libraries. ↳ is a call, with all that it costs.';
    }
  };
}
